// libevloom-dns, against a name server of the test's own. No query goes anywhere else.
#include <evloom/dns.hpp>
#include <filesystem>

#include "kit.hpp"

namespace evloom {
namespace {

using namespace std::string_literals;

// The first label of the name chooses the answer (RFC 1035, section 4.1). Empty for none.
std::string answer_to(const std::string& query, bool over_tcp) {
  const std::string label = query.substr(13, query.at(12));
  const std::size_t type_offset = query.find('\0', 12) + 1;
  const bool six = query.at(type_offset + 1) == 28;
  std::string reply = query.substr(0, 2) + "\x81\x80\0\1\0\0\0\0\0\0"s;
  reply += query.substr(12, type_offset + 4 - 12);
  if (label == "silent") return {};
  if (label == "broken") {
    reply[3] |= 2;
  } else if (label == "long" && !over_tcp) {
    reply[2] |= 2;
  } else if (label == "both" || ((label == "four" || label == "long") && !six)) {
    reply[7] = 1;
    reply += "\xc0\x0c"s + query.substr(type_offset, 4) + "\0\0\0\1\0"s;
    reply += six ? "\x10"s + std::string(15, '\0') + '\1' : "\4\x7f\0\0\1"s;
  } else if (label != "four" && label != "long" && label != "empty") {
    reply[3] |= 3;
  }
  return reply;
}

class Dns : public ::testing::Test {
 protected:
  Dns() {
    // TCP may have taken the port that UDP picked, or the other way round.
    while (!udp_.is_open()) {
      tcp_ = run(listen("127.0.0.1:0")).value();
      udp_ = run(datagram_socket::bind(address_of(tcp_))).value_or({});
    }
    configure({.servers = {address_of(udp_)}, .timeout = 10s});
  }

  void configure(dns::resolver_options options) {
    loop_.reset();
    names_.emplace(std::move(options));
    loop_.emplace(loop_options{.resolver = &*names_});
  }

  task<> serve_udp() {
    for (std::string query(512, '\0');;) {
      const incoming_datagram got = (co_await udp_.receive(query)).value();
      const std::string reply = answer_to(query.substr(0, got.size), false);
      if (++queries_ > to_ignore_ && !reply.empty())
        (co_await udp_.send(reply, got.sender)).value();
    }
  }

  task<> serve_tcp() {
    for (;;) {
      connection peer = (co_await tcp_.accept()).value();
      buffered_reader reader(peer);
      while (const auto length = co_await reader.read_exactly(2)) {
        const std::size_t size = static_cast<unsigned char>((*length)[1]);
        const std::string query((co_await reader.read_exactly(size)).value());
        const std::string reply = answer_to(query, true);
        const std::string framed = "\0"s + static_cast<char>(reply.size()) + reply;
        (void)co_await peer.write_all(framed);
      }
    }
  }

  template <class Operation>
  auto served(Operation operation, duration limit = 20s) {
    auto all = any_of(with_timeout(limit, std::move(operation)), serve_udp(), serve_tcp());
    return *std::get<0>(loop_->run(std::move(all)));
  }

  listener tcp_;
  datagram_socket udp_;
  std::optional<dns::resolver> names_;
  std::optional<loop> loop_;
  int queries_ = 0;
  int to_ignore_ = 0;
};

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_F(Dns, AnswersWithoutThreads) {
  const std::ptrdiff_t before = thread_count();
  EXPECT_EQ(summary(served(resolve("Four.test:80"))), "127.0.0.1:80");
  EXPECT_EQ(summary(served(resolve("four.test.:0"))), "127.0.0.1:0");
  const std::string both = summary(served(resolve("both.test:8")));
  EXPECT_TRUE(both == "[::1]:8 127.0.0.1:8" || both == "127.0.0.1:8 [::1]:8") << both;
  EXPECT_LE(thread_count(), before);
}

TEST_F(Dns, AsksAgainOverTcpAfterATruncatedAnswer) {
  EXPECT_EQ(summary(served(resolve("long.test:80"))), "127.0.0.1:80");
}

TEST_F(Dns, TellsAnUnknownNameFromAFailure) {
  EXPECT_EQ(served(resolve("missing.test:80")).error(), errc::host_not_found);
  EXPECT_EQ(served(resolve("empty.test:80")).error(), errc::host_not_found);
  EXPECT_EQ(served(resolve("broken.test:80")).error(), errc::resolver_failed);
  EXPECT_EQ(served(resolve(std::string(64, 'a') + ".test:80")).error(), errc::bad_host);
}

TEST_F(Dns, TriesAgainAndThenGivesUp) {
  configure({.servers = {address_of(udp_)}, .timeout = 20ms, .tries = 10});
  to_ignore_ = 2;
  EXPECT_EQ(summary(served(resolve("four.test:80"))), "127.0.0.1:80");
  configure({.servers = {address_of(udp_)}, .timeout = 20ms, .tries = 1});
  EXPECT_EQ(served(resolve("silent.test:80")).error(), errc::resolver_failed);
}

TEST_F(Dns, CancellingClosesItsSocket) {
  EXPECT_TRUE(served(resolve("four.test:80")));
  const int before = open_sockets();
  EXPECT_EQ(served(resolve("silent.test:80"), 10ms).error(), errc::timed_out);
  EXPECT_EQ(open_sockets(), before);
}

TEST_F(Dns, ServesSeveralThreads) {
  const auto ask = [](std::size_t) -> task<> { (co_await resolve("four.test:80")).value(); };
  EXPECT_TRUE(served(on_threads(3, ask)));
  EXPECT_GE(queries_, 3);
}

TEST_F(Dns, AShortageIsNoUnknownNameAndPasses) {
  NEEDS_TO_RUN_OUT_OF_DESCRIPTORS();
  {
    const descriptor_shortage none;
    EXPECT_EQ(loop_->run(resolve("four.test:80")).error(), std::errc::too_many_files_open);
  }
  EXPECT_TRUE(served(resolve("four.test:80")));
}

TEST_F(Dns, RefusesBadOptions) {
  EXPECT_THROW(dns::resolver({.servers = {address()}}), std::invalid_argument);
  EXPECT_THROW(dns::resolver({.timeout = 0s}), std::invalid_argument);
  EXPECT_THROW(dns::resolver({.tries = 0}), std::invalid_argument);
}

}  // namespace
}  // namespace evloom
