// The workloads on Asio's coroutines, with its locking off and its executor's type known.

// Asio 1.22 uses std::exchange without including this.
#include <utility>

// Asio 1.22 does not detect <coroutine> under clang.
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1

#include <array>
#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/experimental/channel.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>

#include "workload.hpp"

namespace {

using executor = asio::io_context::executor_type;
using coroutine = asio::awaitable<void, executor>;
using tcp = asio::ip::tcp;
using tcp_socket = tcp::socket::rebind_executor<executor>::other;
using timer = asio::steady_timer::rebind_executor<executor>::other;
using queue_type = asio::experimental::channel<executor, void(std::error_code, std::size_t)>;

constexpr asio::use_awaitable_t<executor> awaited;

coroutine echo_client(tcp_socket peer) {
  std::array<std::byte, 16384> buffer;
  peer.set_option(tcp::no_delay(true));
  for (;;) {
    const std::size_t count = co_await peer.async_read_some(asio::buffer(buffer), awaited);
    co_await asio::async_write(peer, asio::buffer(buffer, count), awaited);
  }
}

coroutine accept_clients(executor context, std::uint16_t port) {
  const tcp::endpoint where(asio::ip::address_v4::loopback(), port);
  tcp::acceptor::rebind_executor<executor>::other door(context, where);
  for (;;) {
    tcp_socket peer = co_await door.async_accept(awaited);
    asio::co_spawn(context, echo_client(std::move(peer)), asio::detached);
  }
}

coroutine count_one(std::size_t& done) {
  ++done;
  co_return;
}

// Arms and cancels a timer by hand, which is far cheaper than racing it with operator||.
coroutine finish_in_time(executor context, std::size_t& done) {
  timer limit(context);
  for (std::size_t round = 0; round < bench::batch_size; ++round) {
    limit.expires_after(std::chrono::seconds(60));
    limit.async_wait([](std::error_code error) { bench::require(!!error, "a timeout fired"); });
    co_await asio::post(context, awaited);
    done += limit.cancel();
  }
}

coroutine produce(queue_type& queue) {
  for (std::size_t number = 0; number < bench::batch_size; ++number) {
    co_await queue.async_send(std::error_code(), number, awaited);
  }
}

coroutine consume(queue_type& queue, std::size_t& done) {
  for (std::size_t number = 0; number < bench::batch_size; ++number) {
    const std::size_t received = co_await queue.async_receive(awaited);
    done += received == number;
  }
}

struct workloads {
  void start(coroutine work) {
    asio::co_spawn(own.get_executor(), std::move(work), asio::detached);
  }

  void run() {
    own.restart();
    own.run();
  }

  void echo(std::uint16_t port) {
    start(accept_clients(own.get_executor(), port));
    run();
  }

  std::size_t spawn() {
    std::size_t done = 0;
    for (std::size_t left = bench::batch_size; left != 0; --left) start(count_one(done));
    run();
    return done;
  }

  std::size_t timeout() {
    std::size_t done = 0;
    start(finish_in_time(own.get_executor(), done));
    run();
    return done;
  }

  std::size_t channel() {
    std::size_t done = 0;
    start(produce(queue));
    start(consume(queue, done));
    run();
    return done;
  }

  asio::io_context own{ASIO_CONCURRENCY_HINT_UNSAFE};
  queue_type queue{own.get_executor(), bench::channel_capacity};
};

}  // namespace

int main(int count, char** words) { return bench::run_workload<workloads>(count, words); }
