// usage: trace_writer TRACE HISTORY_LIMIT TEXT...
//
// Writes the trace of a short exchange, whose client uses each text as a note and as a file's name.
#include <evloom/evloom.hpp>
#include <evloom/sim.hpp>

namespace {

using namespace evloom;
using namespace std::chrono_literals;

task<> read_two_writes_at_once() {
  listener door = (co_await listen(":7")).value();
  connection peer = (co_await door.accept()).value();
  co_await sleep_for(1s);
  buffered_reader input(peer);
  (co_await input.read_exactly(5)).value();
  (co_await peer.write_all("pong")).value();
}

task<> write_twice_and_read_in_halves(std::vector<std::string> texts) {
  connection peer = (co_await connect("server:7")).value();
  (co_await peer.write_all("ab")).value();
  (co_await peer.write_all("cde")).value();
  std::array<char, 2> half{};
  (co_await peer.read_some(half)).value();
  (co_await peer.read_some(half)).value();
  sim::note(std::string_view("a\0b", 3));
  for (const std::string& text : texts) {
    sim::note(text);
    (co_await file::open(text, open_mode::write)).value();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  sim::simulation world({.seed = 1, .history_limit = std::stoul(argv[2])});
  world.add_host("server", read_two_writes_at_once);
  world.add_client("client", [=] {
    return write_twice_and_read_in_halves({argv + 3, argv + argc});
  });
  world.run();
  world.write_trace(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
