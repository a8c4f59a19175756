#pragma once

#include <evloom/file_system.hpp>
#include <evloom/sim.hpp>

#include "cxx/helpers.hpp"

namespace evloom {

// Each packet takes exactly 1 ms.
inline constexpr sim::options steady{.link = {.jitter = 0s}};

inline loop_clock::duration elapsed() { return loop_clock::now().time_since_epoch(); }

inline task<> echo_back(connection peer) {
  buffered_reader input(peer);
  (void)co_await copy(input, peer);
}

inline task<> accept_echoes(scope& clients) {
  listener door = (co_await listen(":7")).value();
  for (;;) clients.spawn(echo_back, (co_await door.accept()).value());
}

inline task<> echo_server() { co_await with_scope(accept_echoes); }

// What one read gives, or its error's message in brackets.
inline task<std::string> read_once(byte_stream& source) {
  std::string bytes(1 << 20, '\0');
  const result<std::size_t> count = co_await source.read_some(bytes);
  co_return count ? bytes.substr(0, *count) : '[' + count.error().message() + ']';
}

inline task<std::string> ask(connection& peer, std::string question) {
  const result<void> sent = co_await peer.write_all(question);
  if (!sent) co_return '[' + sent.error().message() + ']';
  co_return co_await read_once(peer);
}

inline std::string bracketed(std::errc error) {
  return '[' + std::make_error_code(error).message() + ']';
}

inline void run_alone(std::function<task<>()> body, const sim::options& settings = steady) {
  sim::simulation world(settings);
  world.add_client("solo", std::move(body));
  world.run();
}

// Runs body(world, server) on a client, beside an echo server on port 7.
template <class Body>
void beside_echo(Body body, const sim::options& settings = steady) {
  sim::simulation world(settings);
  const sim::host server = world.add_host("server", echo_server);
  world.add_client("client", [&] { return body(world, server); });
  world.run();
}

}  // namespace evloom
