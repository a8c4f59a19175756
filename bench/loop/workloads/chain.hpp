// A ring of socket pairs. A few bytes travel round it: each pair passes what it reads to the next,
// and resets its idle timeout.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <utility>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

struct ring {
  // Counts a message, and says whether to pass it on.
  bool arrived(lib::timer& idle, std::size_t bytes) {
    idle.again(loop, idle_timeout);
    counted += bytes;
    if (counted >= wanted) loop.stop();
    return !draining;
  }
  std::size_t pass(std::size_t messages) {
    counted = 0;
    wanted = messages;
    loop.run();
    return counted;
  }

  lib::loop loop;
  lib::timeout idle_timeout{};
  counter timeouts;
  std::size_t counted = 0;
  std::size_t wanted = 0;
  bool draining = false;
};

// Writes at once.
class direct_link {
 public:
  void open(ring& in, int from, int to) {
    ring_ = &in;
    to_ = to;
    input_.open<&direct_link::on_data>(in.loop, this, from);
  }
  lib::timer idle;

 private:
  void on_data(std::size_t bytes) {
    if (ring_->arrived(idle, bytes)) send_all(to_, bytes);
  }

  lib::stream input_;
  ring* ring_ = nullptr;
  int to_ = -1;
};

// Starts a write watcher for each message, and stops it after the write. Like a proxy, it also
// watches its output for reading all along.
class toggling_link {
 public:
  void open(ring& in, int from, int to) {
    ring_ = &in;
    to_ = to;
    input_.open<&toggling_link::on_data>(in.loop, this, from);
    output_.open<&toggling_link::on_answer>(in.loop, this, to);
    output_.start_reading(in.loop);
    writable_.open<&toggling_link::on_writable>(in.loop, this, output_, to);
  }
  lib::timer idle;

 private:
  void on_data(std::size_t bytes) {
    if (!ring_->arrived(idle, bytes)) return;
    if (held_ == 0) writable_.start(ring_->loop);
    held_ += bytes;
  }
  void on_writable() {
    send_all(to_, std::exchange(held_, 0));
    writable_.stop(ring_->loop);
  }
  void on_answer() { fail("an output was reported readable"); }

  lib::stream input_;
  lib::readiness output_;
  lib::write_readiness writable_;
  ring* ring_ = nullptr;
  int to_ = -1;
  std::size_t held_ = 0;
};

template <class Link>
void chain(const settings& given) {
  const std::size_t count = given.count("pairs");
  const std::size_t active = given.count("active");
  require(active <= count, "more active pairs than pairs");
  ring all;
  all.idle_timeout = all.loop.shared_timeout(given["timeout_ms"] * 1e-3);
  std::vector<socket_pair> pairs(count);
  std::generate(pairs.begin(), pairs.end(), make_socket_pair);
  std::vector<Link> links(count);
  for (std::size_t index = 0; index < count; ++index) {
    Link& link = links[index];
    link.open(all, pairs[index].near, pairs[(index + 1) % count].far);
    link.idle.template open<&counter::add>(all.loop, &all.timeouts);
    link.idle.start(all.loop, all.idle_timeout);
  }
  for (std::size_t index = 0; index < active; ++index) {
    send_all(pairs[index * count / active].far, 1);
  }

  const std::size_t batch = std::max<std::size_t>(100, 3 * active);
  const outcome result = measure(given, count, count, [&](stopwatch&) { return all.pass(batch); });
  all.draining = true;
  require(all.pass(active) == active, "the number of bytes in the ring changed");
  report(result);
}

}  // namespace bench
