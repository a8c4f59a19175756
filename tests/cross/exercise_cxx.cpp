// A little of each part of libevloom's world, for machines on which the suites are not built.
#include <cstdio>
#include <evloom/evloom.hpp>
#include <evloom/file_system.hpp>
#include <stdexcept>

namespace {

using namespace evloom;

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

task<> talk_over_tcp() {
  listener door = (co_await listen("127.0.0.1:0")).value();
  connection client = (co_await connect(door.local_address().value())).value();
  connection served = (co_await door.accept()).value();
  require(served.peer_address().value() == client.local_address().value(), "the peer's address");
  (co_await client.write_all("x")).value();
  std::array<char, 4> got{};
  require((co_await served.read_some(got)).value() == 1 && got[0] == 'x', "a byte over TCP");
}

task<> talk_over_udp() {
  datagram_socket socket = (co_await datagram_socket::bind("127.0.0.1:0")).value();
  const address own = socket.local_address().value();
  (co_await socket.send("yz", own)).value();
  std::array<char, 4> got{};
  const auto received = (co_await socket.receive(got)).value();
  require(received.size == 2 && received.sender == own, "a datagram");
}

task<> use_a_file() {
  const std::string path = "exercise_cxx.txt";
  (co_await file_system::replace(path, "12345")).value();
  require((co_await file_system::stat(path)).value().size == 5, "a file's size");
  (co_await file_system::remove(path)).value();
}

task<> run_a_child() {
  process child = process::spawn({"sh", "-c", "exit 3"}).value();
  require((co_await child.wait()).value().code == 3, "a child's status");
}

}  // namespace

int main() try {
  for (const auto part : {talk_over_tcp, talk_over_udp, use_a_file, run_a_child}) run(part());
} catch (const std::exception& error) {
  std::fprintf(stderr, "failed: %s\n", error.what());
  return 1;
}
