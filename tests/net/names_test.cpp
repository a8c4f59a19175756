// Resolvers, and racing the addresses that they give.
#include <netdb.h>

#include <atomic>

#include "kit.hpp"

namespace evloom {
namespace {

// Gives the same hosts for every name.
class fixed_resolver final : public lowlevel::resolver {
 public:
  task<result<std::vector<address>>> look_up(std::string host, std::uint16_t port) const override {
    ++calls;
    EXPECT_EQ(host, "name.test");
    std::vector<address> found;
    found.reserve(hosts.size());
    for (const std::string& each : hosts) found.push_back(at(each, port));
    co_return found;
  }

  strings hosts;
  mutable std::atomic<int> calls = 0;
};

class Resolver : public ::testing::Test {
 protected:
  // With its backlog full, a listener drops new clients' packets.
  void silence(const std::string& host) {
    doors_.push_back(loop_.run(listen(at(host, port()), {.backlog = 0})).value());
    fillers_.push_back(loop_.run(connect(address_of(doors_.back()))).value());
    loop_.run(wait_readable(doors_.back().native())).value();
  }
  std::uint16_t port() const { return address_of(door_).port(); }
  task<result<connection>> dial() { return connect("name.test:" + std::to_string(port())); }

  fixed_resolver names_;
  loop loop_{{.resolver = &names_}};
  listener door_ = loop_.run(listen("127.0.0.1:0")).value();
  std::vector<listener> doors_;
  std::vector<connection> fillers_;
};

TEST_F(Resolver, IsAskedOnlyForNamesAndOnEveryThread) {
  EXPECT_EQ(loop_.run(resolve("name.test:1")).error(), errc::host_not_found);
  names_.hosts = {"127.0.0.2", "[::1]", "127.0.0.2"};
  EXPECT_EQ(summary(loop_.run(resolve(" Name.TEST : 0x10"))), "127.0.0.2:16 [::1]:16");
  EXPECT_EQ(summary(loop_.run(resolve("127.0.0.9:1"))), "127.0.0.9:1");
  EXPECT_EQ(loop_.run(resolve("name.test:no-such-service")).error(), errc::bad_port);
  EXPECT_EQ(names_.calls, 2);
  const auto ask = [](std::size_t) -> task<> { (co_await resolve("name.test:1")).value(); };
  loop_.run(on_threads(2, ask));
  EXPECT_EQ(names_.calls, 4);
}

TEST_F(Resolver, GetsTheNumberOfANamedPort) {
  if (getservbyname("http", nullptr) == nullptr) GTEST_SKIP() << "needs /etc/services";
  names_.hosts = {"127.0.0.2"};
  EXPECT_EQ(summary(loop_.run(resolve("name.test:HTTP"))), "127.0.0.2:80");
  EXPECT_EQ(summary(loop_.run(resolve("[::1]:http"))), "[::1]:80");
  EXPECT_EQ(summary(loop_.run(resolve(":http"))), "[::]:80 0.0.0.0:80");
  EXPECT_EQ(summary(run(resolve(":http"))), "[::]:80 0.0.0.0:80");
}

TEST_F(Resolver, AShortageIsNoUnknownNameAndPasses) {
  NEEDS_TO_RUN_OUT_OF_DESCRIPTORS();
  if (getservbyname("http", nullptr) == nullptr) GTEST_SKIP() << "needs /etc/services";
  loop plain;
  const auto check = [](loop& which, const char* text) {
    {
      const descriptor_shortage none;
      EXPECT_EQ(which.run(resolve(text)).error(), std::errc::too_many_files_open) << text;
    }
    EXPECT_TRUE(which.run(resolve(text))) << text;
  };
  for (const char* text : {"localhost:1", "127.0.0.1:http", "[fe80::1%lo]:1"}) check(plain, text);
  check(loop_, "127.0.0.1:http");
  EXPECT_EQ(address::parse("[fe80::1%no-such]:1").error(), errc::bad_host);
  EXPECT_EQ(address::parse("[fe80::1%longer-than-any-interface]:1").error(), errc::bad_host);
}

TEST_F(Resolver, ASilentAddressCostsTheAttemptDelayAndIsClosed) {
  silence("127.0.0.2");
  names_.hosts = {"127.0.0.2", "127.0.0.1"};
  const int before = open_sockets();
  const auto start = loop_.now();
  const connection made = loop_.run(dial()).value();
  EXPECT_GE(loop_.now() - start, 250ms);
  EXPECT_EQ(host_of(made.peer_address().value()), "127.0.0.1");
  EXPECT_EQ(open_sockets(), before + 1);
}

TEST_F(Resolver, AFailureStartsTheNextAtOnce) {
  // At 250 ms each, these would outlast the time limit.
  for (int last = 2; last != 102; ++last) names_.hosts.push_back("127.0.0." + std::to_string(last));
  EXPECT_EQ(loop_.run(with_timeout(20s, dial())).error(), std::errc::connection_refused);
  names_.hosts.emplace_back("127.0.0.1");
  EXPECT_TRUE(loop_.run(with_timeout(20s, dial())));
}

TEST_F(Resolver, FamiliesTakeTurns) {
  const result<listener> six = loop_.run(listen(at("[::1]", port())));
  if (!six) GTEST_SKIP() << "needs IPv6";
  names_.hosts = {"127.0.0.2", "127.0.0.1", "[::1]"};
  EXPECT_EQ(host_of(loop_.run(dial())->peer_address().value()), "[::1]");
}

TEST_F(Resolver, AnEarlierAttemptMayStillWin) {
  silence("127.0.0.2");
  silence("127.0.0.3");
  names_.hosts = {"127.0.0.2", "127.0.0.3"};
  const int before = open_sockets();
  const auto make_room = [&]() -> task<> {
    while (open_sockets() != before + 2) co_await sleep_for(10ms);
    (co_await doors_[0].accept()).value();
  };
  const auto [made, ended] = loop_.run(with_timeout(20s, all_of(dial(), make_room()))).value();
  EXPECT_EQ(host_of(made->peer_address().value()), "127.0.0.2");
}

TEST_F(Resolver, CancellingARaceClosesEveryAttempt) {
  silence("127.0.0.2");
  silence("127.0.0.3");
  names_.hosts = {"127.0.0.2", "127.0.0.3"};
  const int before = open_sockets();
  EXPECT_EQ(loop_.run(with_timeout(300ms, dial())).error(), errc::timed_out);
  EXPECT_EQ(open_sockets(), before);
}

TEST_F(Resolver, ALocalAddressSkipsTheOtherFamily) {
  names_.hosts = {"[::1]", "127.0.0.1"};
  const std::string name = "name.test:" + std::to_string(port());
  const connection made = loop_.run(connect(name, {.from = at("127.0.0.7")})).value();
  EXPECT_EQ(host_of(address_of(made)), "127.0.0.7");
  door_.close();
  EXPECT_EQ(loop_.run(connect(name, {.from = at("127.0.0.7")})).error(),
            std::errc::connection_refused);
}

}  // namespace
}  // namespace evloom
