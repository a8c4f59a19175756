// Echo, proxy and TLS proxy on Asio's coroutines: locking off, the executor's type known, and
// deferred operations, which need no frame of their own.

// Asio does not detect <coroutine> under clang with libstdc++.
#define ASIO_HAS_CO_AWAIT 1
#define ASIO_HAS_STD_COROUTINE 1

#include <array>
#include <asio/as_tuple.hpp>
#include <asio/co_spawn.hpp>
#include <asio/deferred.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/ssl.hpp>
#include <asio/write.hpp>
#include <cstdio>
#include <memory>

#include "arguments.hpp"

namespace {

using executor = asio::io_context::executor_type;
using coroutine = asio::awaitable<void, executor>;
using tcp = asio::ip::tcp;
using tcp_socket = tcp::socket::rebind_executor<executor>::other;
using tls_stream = asio::ssl::stream<tcp_socket>;

constexpr auto with_error = asio::as_tuple(asio::deferred);

tcp::endpoint loopback(std::uint16_t port) { return {asio::ip::address_v4::loopback(), port}; }

template <class From, class To>
coroutine forward(std::shared_ptr<From> from, std::shared_ptr<To> to) {
  std::array<char, bench::server_buffer_bytes> buffer;
  for (;;) {
    const auto [failure, count] = co_await from->async_read_some(asio::buffer(buffer), with_error);
    if (failure) break;
    const auto sent = co_await asio::async_write(*to, asio::buffer(buffer, count), with_error);
    if (std::get<0>(sent)) break;
  }
  std::error_code ignored;
  ignored = to->lowest_layer().shutdown(tcp::socket::shutdown_send, ignored);
}

template <class Stream>
coroutine relay(std::shared_ptr<Stream> client, executor context, std::uint16_t port) {
  if constexpr (std::is_same_v<Stream, tls_stream>) {
    co_await client->async_handshake(tls_stream::server, asio::deferred);
  }
  const auto upstream = std::make_shared<tcp_socket>(context);
  co_await upstream->async_connect(loopback(port), asio::deferred);
  upstream->set_option(tcp::no_delay(true));
  asio::co_spawn(context, forward(client, upstream), asio::detached);
  asio::co_spawn(context, forward(upstream, client), asio::detached);
}

coroutine accept_clients(executor context, bench::server_arguments given) {
  asio::ssl::context tls(asio::ssl::context::tls_server);
  if (given.certificate != nullptr) {
    tls.use_certificate_chain_file(given.certificate);
    tls.use_private_key_file(given.key, asio::ssl::context::pem);
  }
  tcp::acceptor::rebind_executor<executor>::other door(context, loopback(given.port));
  // Accepted sockets inherit it.
  door.set_option(tcp::no_delay(true));
  for (;;) {
    tcp_socket peer = co_await door.async_accept(asio::deferred);
    if (given.certificate != nullptr) {
      const auto client = std::make_shared<tls_stream>(std::move(peer), tls);
      asio::co_spawn(context, relay(client, context, given.upstream), asio::detached);
    } else if (const auto client = std::make_shared<tcp_socket>(std::move(peer)); given.upstream) {
      asio::co_spawn(context, relay(client, context, given.upstream), asio::detached);
    } else {
      asio::co_spawn(context, forward(client, client), asio::detached);
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  asio::io_context loop(ASIO_CONCURRENCY_HINT_UNSAFE);
  asio::co_spawn(loop.get_executor(), accept_clients(loop.get_executor(), {count, words}),
                 [](const std::exception_ptr& failure) { std::rethrow_exception(failure); });
  loop.run();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
