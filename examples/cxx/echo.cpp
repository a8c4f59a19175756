// Sends every client its own bytes back. After SIGTERM, clients have five seconds to finish.
#include <csignal>
#include <cstdio>
#include <evloom/evloom.hpp>
#include <evloom/serving.hpp>

using namespace evloom;

task<> echo(serving::client& client) {
  client.peer().read_ahead();
  buffered_reader input(client.peer());
  (void)co_await copy(input, client.peer());
}

task<> serve(const char* where) {
  listener door = (co_await listen(where)).value(where);
  serving::server server(std::move(door), {.drain_signals = {SIGTERM}});
  std::fprintf(stderr, "listening on %s\n", server.local_address().to_string().c_str());
  co_await server.run(echo);
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: echo ADDRESS, such as localhost:7000");
  run(serve(argv[1]));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "echo: %s\n", failure.what());
  return 1;
}
