// The workloads on libevloom. asio.cpp has the same ones.

#include <array>
#include <cstdlib>
#include <evloom/evloom.hpp>

#include "workload.hpp"

namespace {

using namespace evloom;

task<> echo_client(connection peer) {
  std::array<std::byte, 16384> buffer;
  while (const auto count = co_await peer.read_some(buffer)) {
    if (!co_await peer.write_all({buffer.data(), *count})) break;
  }
}

task<> accept_clients(scope& clients, std::uint16_t port) {
  listener door = (co_await listen("127.0.0.1:" + std::to_string(port))).value();
  for (;;) clients.spawn(echo_client, (co_await door.accept()).value());
}

task<> count_one(std::size_t& done) {
  ++done;
  co_return;
}

task<std::size_t> finish_in_time() {
  std::size_t done = 0;
  for (std::size_t round = 0; round < bench::batch_size; ++round) {
    const result<void> outcome = co_await with_timeout(std::chrono::seconds(60), yield());
    done += outcome.has_value();
  }
  co_return done;
}

task<> produce(channel<std::size_t>& queue) {
  for (std::size_t number = 0; number < bench::batch_size; ++number) {
    (co_await queue.send(number)).value();
  }
}

task<> consume(channel<std::size_t>& queue, std::size_t& done) {
  for (std::size_t number = 0; number < bench::batch_size; ++number) {
    done += (co_await queue.receive()).value() == number;
  }
}

struct workloads {
  workloads() {
    const char* const wanted = std::getenv("EVLOOM_ENGINE");
    if (wanted != nullptr && wanted == std::string_view("io_uring") &&
        own.engine() != engine::io_uring) {
      bench::unavailable("there is no io_uring");
    }
  }

  void echo(std::uint16_t port) { own.run(with_scope(accept_clients, port)); }

  std::size_t spawn() {
    std::size_t done = 0;
    for (std::size_t left = bench::batch_size; left != 0; --left) {
      own.spawn(count_one, std::ref(done));
    }
    own.run();
    return done;
  }

  std::size_t timeout() { return own.run(finish_in_time()); }

  std::size_t channel() {
    std::size_t done = 0;
    own.spawn(produce, std::ref(queue));
    own.spawn(consume, std::ref(queue), std::ref(done));
    own.run();
    return done;
  }

  loop own;
  evloom::channel<std::size_t> queue{bench::channel_capacity};
};

}  // namespace

int main(int count, char** words) { return bench::run_workload<workloads>(count, words); }
