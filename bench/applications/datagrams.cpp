// bench_datagrams batched|single NAME=NUMBER...: one thread sends datagrams over loopback, receives
// them and checks every byte. The figure is the time for each.

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <evloom/evloom.hpp>
#include <string_view>

#include "support.hpp"

namespace {

using namespace evloom;

constexpr std::size_t datagram_bytes = 1200;
constexpr std::size_t room_bytes = 2048;
// As many as fit in one segmented send, which is limited to 64 KiB.
constexpr std::size_t burst_size = 54;
constexpr std::size_t bursts_in_batch = 8;

// Each burst starts one byte further into the random bytes, so that none equals the last.
class messages {
 public:
  messages() {
    bench::random_numbers random;
    std::ranges::generate(bytes_, [&] { return static_cast<char>(random()); });
  }

  void next_burst() { start_ = (start_ + 1) % datagram_bytes; }
  std::string_view operator[](std::size_t index) const {
    return {&bytes_.at(start_ + index * datagram_bytes), datagram_bytes};
  }
  void check(std::size_t index, const void* data, std::size_t size) const {
    bench::require(std::string_view(static_cast<const char*>(data), size) == (*this)[index],
                   "a datagram has the wrong bytes");
  }

 private:
  std::array<char, (burst_size + 1) * datagram_bytes> bytes_{};
  std::size_t start_ = 0;
};

class single {
 public:
  single() {
    const timeval patience{20, 0};
    socklen_t size = sizeof where_;
    where_.sin_family = AF_INET;
    where_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    bench::checked(bind(in_, reinterpret_cast<sockaddr*>(&where_), size), "bind");
    bench::checked(getsockname(in_, reinterpret_cast<sockaddr*>(&where_), &size), "getsockname");
    bench::checked(setsockopt(in_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "timeout");
  }

  void batch() {
    for (std::size_t left = bursts_in_batch; left != 0; --left) burst();
  }

 private:
  void burst() {
    sent_.next_burst();
    for (std::size_t index = 0; index < burst_size; ++index) {
      const auto* where = reinterpret_cast<sockaddr*>(&where_);
      bench::checked(sendto(out_, sent_[index].data(), datagram_bytes, 0, where, sizeof where_),
                     "sendto");
    }
    for (std::size_t index = 0; index < burst_size; ++index) {
      std::array<char, room_bytes> room;
      sockaddr_in sender{};
      socklen_t size = sizeof sender;
      const ssize_t count =
          recvfrom(in_, room.data(), room.size(), 0, reinterpret_cast<sockaddr*>(&sender), &size);
      sent_.check(index, room.data(), bench::checked(count, "recvfrom"));
    }
  }

  int out_ = bench::checked(socket(AF_INET, SOCK_DGRAM, 0), "socket");
  int in_ = bench::checked(socket(AF_INET, SOCK_DGRAM, 0), "socket");
  sockaddr_in where_{};
  messages sent_;
};

class batched {
 public:
  batched() {
    for (outgoing_datagram& each : outgoing_) each.receiver = in_.local_address().value();
  }

  void batch() {
    own_.run(with_timeout(std::chrono::seconds(20), bursts())).value("a lost datagram");
  }

 private:
  task<> bursts() {
    for (std::size_t left = bursts_in_batch; left != 0; --left) {
      sent_.next_burst();
      for (std::size_t index = 0; index < burst_size; ++index)
        outgoing_[index].buffer = sent_[index];
      for (std::size_t done = 0; done < burst_size;) {
        done += (co_await out_.send_batch(std::span(outgoing_).subspan(done))).value();
      }
      for (std::size_t done = 0; done < burst_size;) {
        const auto received = (co_await receiver_.next()).value();
        for (const datagram_socket::view& each : received) {
          sent_.check(done++, each.bytes.data(), each.bytes.size());
        }
      }
    }
  }

  loop own_;
  datagram_socket out_ = own_.run(datagram_socket::bind("127.0.0.1:0")).value();
  datagram_socket in_ = own_.run(datagram_socket::bind("127.0.0.1:0")).value();
  std::array<outgoing_datagram, burst_size> outgoing_{};
  datagram_socket::batch_receiver receiver_ = in_.receiver();
  messages sent_;
};

template <class Way>
[[noreturn]] void time(const bench::settings& given) {
  constexpr std::size_t datagrams = bursts_in_batch * burst_size;
  Way way;
  bench::report(bench::measure(given, datagrams, datagrams, [&](bench::stopwatch&) {
    way.batch();
    return datagrams;
  }));
}

}  // namespace

int main(int count, char** words) try {
  const std::string_view way = count > 1 ? words[1] : "";
  bench::require(way == "batched" || way == "single", "say batched or single");
  const bench::settings given("seconds=0.1 turns=1", std::span(words, count).subspan(2));
  bench::pin_to_core(0);
  way == "batched" ? time<batched>(given) : time<single>(given);
} catch (const std::exception& failure) {
  bench::fail(failure.what());
}
