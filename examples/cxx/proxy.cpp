// A TCP proxy with back-pressure, half-close, and connect and idle timeouts.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <evloom/evloom.hpp>

using namespace evloom;
using namespace std::chrono_literals;

namespace {

constexpr auto grace = 5s;

struct settings {
  std::string listen;
  std::string upstream;
  duration idle_limit = 60s;
  duration connect_limit = 5s;
};

struct session {
  // An orderly close would pass a truncated stream off as a whole one.
  ~session() {
    if (all_delivered) return;
    client.reset();
    upstream.reset();
  }

  connection client;
  connection upstream{};
  loop_clock::time_point last_active{};
  int unfinished_writes = 0;
  bool all_delivered = false;
  event broken{};
};

// Otherwise the kernel queues megabytes and takes no more until a third of them have gone, so that
// a slow reader seems idle.
void limit_unsent_bytes(const connection& peer) {
  const int most = 128 << 10;
  setsockopt(peer.native(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most, sizeof most);
}

// Nothing more is read until the last bytes are written, so a slow side slows the other.
task<> forward(session& pair, connection& from, connection& to) {
  limit_unsent_bytes(to);
  std::array<std::byte, 16384> buffer;
  for (;;) {
    const auto count = co_await from.read_some(buffer);
    if (count.error() == errc::end_of_stream && to.shutdown_write()) co_return;
    if (!count) break;
    pair.last_active = loop_clock::now();
    ++pair.unfinished_writes;
    if (!co_await to.write_all({buffer.data(), *count})) break;
    --pair.unfinished_writes;
  }
  pair.broken.set();
}

task<> wait_until_idle(const session& pair, duration limit) {
  for (duration quiet{}; quiet < limit; quiet = loop_clock::now() - pair.last_active) {
    co_await sleep_for(limit - quiet);
  }
}

task<> relay(connection client, const settings& config) {
  session pair{std::move(client)};
  auto upstream = co_await with_timeout(config.connect_limit, connect(config.upstream));
  if (!upstream) {
    std::fprintf(stderr, "proxy: %s: %s\n", config.upstream.c_str(),
                 upstream.error().message().c_str());
    co_return;
  }
  pair.upstream = std::move(*upstream);
  pair.last_active = loop_clock::now();
  co_await any_of(
      all_of(forward(pair, pair.client, pair.upstream), forward(pair, pair.upstream, pair.client)),
      pair.broken.wait(), wait_until_idle(pair, config.idle_limit));
  pair.all_delivered = !pair.broken.is_set() && pair.unfinished_writes == 0;
}

task<> accept_clients(listener door, scope& clients, const settings& config) {
  std::fprintf(stderr, "listening on %s\n", door.local_address().value().to_string().c_str());
  for (;;) clients.spawn(relay, (co_await door.accept()).value(), std::cref(config));
}

task<> serve(scope& clients, const settings& config) {
  (co_await resolve(config.upstream)).value(config.upstream);
  listener door = (co_await listen(config.listen)).value(config.listen);
  event closing;
  const signal_watcher on_sigterm(loop::current(), SIGTERM, [&] { closing.set(); });
  co_await any_of(closing.wait(), accept_clients(std::move(door), clients, config));
  co_await any_of(clients.join(), sleep_for(grace));
  clients.cancel();
}

duration parse_seconds(const char* text) {
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw std::invalid_argument(std::string(text) + ": not a positive number of seconds");
  }
  return duration(seconds);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 5) {
    throw std::invalid_argument("usage: proxy LISTEN UPSTREAM [IDLE_SECONDS [CONNECT_SECONDS]]");
  }
  settings config{argv[1], argv[2]};
  if (argc > 3) config.idle_limit = parse_seconds(argv[3]);
  if (argc > 4) config.connect_limit = parse_seconds(argv[4]);
  // The reader of the log may leave.
  std::signal(SIGPIPE, SIG_IGN);
  run(with_scope(serve, std::cref(config)));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "proxy: %s\n", failure.what());
  return 1;
}
