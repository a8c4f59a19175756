// Cancelling from the middle of any queue costs the same however long the queue is.
#include <algorithm>

#include "kit.hpp"

namespace evloom {
namespace {

using wait_maker = std::function<task<>()>;

template <class Operation>
task<> wait_on(Operation operation) {
  (void)co_await std::move(operation);
}

task<> wait_unless(const wait_maker& make, event& stop, std::size_t& waiting) {
  ++waiting;
  co_await any_of(make(), stop.wait());
  --waiting;
}

// Of queueing `count` waits and cancelling them in a random order. A few may be under way, and
// `release` ends those.
double cost_of(loop& own, const wait_maker& make, std::size_t count,
               const std::function<void()>& release) {
  std::deque<event> stops(count);
  std::vector<event*> order;
  std::size_t waiting = 0;
  const double before = thread_cpu_seconds();
  for (event& stop : stops) {
    own.spawn(wait_unless, std::cref(make), std::ref(stop), std::ref(waiting));
    order.push_back(&stop);
  }
  // NOLINTNEXTLINE(bugprone-infinite-loop): the tasks change it.
  while (waiting < count) own.run(yield());
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  for (event* const stop : order) stop->set();
  // NOLINTNEXTLINE(bugprone-infinite-loop): likewise.
  while (waiting > 16) own.run(yield());
  const double cost = thread_cpu_seconds() - before;
  release();
  own.run();
  return cost;
}

void expect_linear(
    loop& own, const wait_maker& make, const std::function<void()>& release = [] {}) {
  double ratio = 0;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const double small = cost_of(own, make, 2500, release);
    ratio = cost_of(own, make, 25'000, release) / small;
    if (ratio <= 30) return;
  }
  ADD_FAILURE() << "ten times the waits cost " << ratio << " times the CPU";
}

FAULT(Growth, OfWorkThatWaitsForThePool) {
  const test::scratch_folder folder;
  std::atomic<int> round = 0;
  const auto stuck_call = [&] {
    return wait_on(in_thread([&round, mine = round.load()] { round.wait(mine); }));
  };
  const auto release = [&] {
    ++round;
    round.notify_all();
  };
  loop own({.pool_threads = 2});
  expect_linear(own, stuck_call, release);

  file log = own.run(file::open(folder / "log", open_mode::write)).value();
  int made = 0;
  const auto behind_stuck_calls = [&] {
    if (made++ < 2) return stuck_call();
    if (made % 3 == 0) return wait_on(log.sync());
    if (made % 3 == 1) return wait_on(log.write_all("x"));
    // For reading, a cached path would open at once.
    return wait_on(file::open(folder / "log", open_mode::append));
  };
  expect_linear(own, behind_stuck_calls, [&] {
    made = 0;
    release();
  });
}

FAULT(Growth, OfTheQueuesOfADescriptor) {
  loop own;
  std::array<char, 1> byte{};
  pipe_ends link = make_link(own, link_kind::unix_socket);
  listener door = listen_locally(own);
  datagram_socket socket = bind_locally(own);
  expect_linear(own, [&] { return wait_on(link.reader.read_some(byte)); });
  expect_linear(own, [&] { return wait_on(wait_readable(link.reader.native())); });
  fill_socket(link.writer.native());
  expect_linear(own, [&] { return wait_on(link.writer.write_all("x")); });
  expect_linear(own, [&] { return wait_on(door.accept()); });
  expect_linear(own, [&] { return wait_on(socket.receive(byte)); });
}

FAULT(Growth, OfTheQueuesOfCoordination) {
  loop own;
  event local;
  shared_event shared;
  semaphore none(0);
  channel<int> line(0);
  shared_channel<int> shared_line(0);
  expect_linear(own, [&] { return wait_on(local.wait()); });
  expect_linear(own, [&] { return wait_on(shared.wait()); });
  expect_linear(own, [&] { return wait_on(none.acquire()); });
  expect_linear(own, [&] { return wait_on(line.send(1)); });
  expect_linear(own, [&] { return wait_on(line.receive()); });
  expect_linear(own, [&] { return wait_on(shared_line.receive()); });
}

FAULT(Growth, OfSleepsAndSignalWaits) {
  loop own;
  expect_linear(own, [] { return wait_on(sleep_for(1h)); });
  expect_linear(own, [] { return wait_on(wait_signal(SIGUSR1)); });
}

}  // namespace
}  // namespace evloom
