// What libevloom and the loop beneath it take from the heap: "allocations" for each request in
// steady state, or "idle" bytes for each waiting connection.

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <evloom/evloom.hpp>

#include "support.hpp"

namespace {

using namespace evloom;
using namespace std::chrono_literals;

std::size_t allocations = 0;

constexpr std::size_t buffer_size = 64;

task<> answer_lines(connection peer) {
  buffered_reader input(peer);
  while (const auto line = co_await with_timeout(60s, input.read_line())) {
    const std::array<const_buffer, 2> parts{*line, "\n"};
    if (!co_await with_timeout(60s, peer.write_all(parts))) break;
  }
}

task<> ask_once(connection& server) {
  std::array<char, buffer_size> buffer{};
  (co_await server.write_all("hello\n")).value();
  bench::require((co_await server.read_some(buffer)).value() == 6, "an answer was lost");
}

// Each request spawns a task, and passes through two time limits and a buffered reader.
task<> count_allocations(scope& servers) {
  constexpr std::size_t warm_up_rounds = 50;
  constexpr std::size_t rounds = 200;
  std::vector<connection> clients;
  while (clients.size() < 100) {
    auto ends = make_connection_pair().value();
    servers.spawn(answer_lines, std::move(ends.first));
    clients.push_back(std::move(ends.second));
  }
  bench::require(allocations != 0, "allocations are not being counted");
  for (std::size_t round = 0; round < warm_up_rounds + rounds; ++round) {
    if (round == warm_up_rounds) allocations = 0;
    co_await with_scope([&](scope& requests) -> task<> {
      for (connection& each : clients) requests.spawn(ask_once, std::ref(each));
      co_return;
    });
  }
  const std::size_t requests = rounds * clients.size();
  bench::report({static_cast<double>(allocations) / static_cast<double>(requests), requests});
}

task<> echo(connection peer) {
  std::array<std::byte, buffer_size> buffer;
  while (const auto count = co_await peer.read_some(buffer)) {
    if (!co_await peer.write_all({buffer.data(), *count})) break;
  }
}

std::size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// The task's frame and the allocator's overhead are included.
task<> weigh_idle_connections(scope& servers) {
  constexpr int count = 4000;
  const std::size_t before = heap_bytes();
  for (int made = 0; made < count; ++made) {
    const bench::socket_pair ends = bench::make_socket_pair();
    // Out of the way, since a real client's descriptor takes no place in the loop's tables.
    if (fcntl(ends.far, F_DUPFD, 2 * count) < 0) bench::unavailable("too few descriptors");
    close(ends.far);
    servers.spawn(echo, connection::adopt(ends.near).value());
  }
  co_await sleep_for(10ms);
  for (int poll = 0; poll < count / 10; ++poll) co_await yield();
  bench::require(servers.size() == count, "a connection was lost");
  bench::report({static_cast<double>(heap_bytes() - before) / count - buffer_size, count});
}

}  // namespace

// operator new and the loop's allocator both end up in these.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_realloc(void* block, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* realloc(void* block, std::size_t size) noexcept {
  allocations += size != 0;
  return __libc_realloc(block, size);
}
}

int main(int count, char** words) try {
  const std::string_view name = count > 1 ? words[1] : "";
  bench::raise_descriptor_limit();
  if (name == "allocations") run(with_scope(count_allocations));
  if (name == "idle") run(with_scope(weigh_idle_connections));
  bench::fail("unknown workload");
} catch (const std::exception& failure) {
  bench::fail(failure.what());
}
