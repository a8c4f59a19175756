// What several of the example servers share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <evloom/evloom.hpp>
#include <evloom/serving.hpp>

namespace example {

using namespace evloom;

inline duration parse_seconds(const char* text) {
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw std::invalid_argument(std::string(text) + ": not a positive number of seconds");
  }
  return duration(seconds);
}

inline void announce(const serving::server& server) {
  std::fprintf(stderr, "listening on %s\n", server.local_address().to_string().c_str());
}

// Otherwise each peer that stops reading ties up megabytes in the kernel. A listener's clients
// inherit it. A Unix socket refuses it, and queues little anyway.
template <class Socket>
void limit_unsent_bytes(Socket& socket) {
  (void)socket.set_option(socket_option::unsent_limit(384 << 10));
}

struct upstream_server {
  // Gives a closed connection if it fails. A task of its own keeps the relay's frame small.
  task<connection> connect() const {
    result<connection> made = co_await with_timeout(connect_limit, evloom::connect(where));
    if (made) co_return std::move(*made);
    std::fprintf(stderr, "%s: %s\n", where.c_str(), made.error().message().c_str());
    co_return connection();
  }

  std::string where;
  duration connect_limit = std::chrono::seconds(5);
};

}  // namespace example
