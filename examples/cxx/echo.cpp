// Sends every client its own bytes back. After SIGTERM, clients have five seconds to finish.
#include <csignal>
#include <cstdio>
#include <evloom/evloom.hpp>

using namespace evloom;

task<> echo(connection peer) {
  buffered_reader input(peer);
  (void)co_await copy(input, peer);
}

task<> accept_clients(listener door, scope& clients) {
  std::fprintf(stderr, "listening on %s\n", door.local_address().value().to_string().c_str());
  for (;;) clients.spawn(echo, (co_await door.accept()).value());
}

task<> serve(scope& clients, const char* where) {
  listener door = (co_await listen(where)).value(where);
  event closing;
  const signal_watcher on_sigterm(loop::current(), SIGTERM, [&] { closing.set(); });
  co_await any_of(closing.wait(), accept_clients(std::move(door), clients));
  co_await any_of(clients.join(), sleep_for(std::chrono::seconds(5)));
  clients.cancel();
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: echo ADDRESS, such as localhost:7000");
  run(with_scope(serve, argv[1]));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "echo: %s\n", failure.what());
  return 1;
}
