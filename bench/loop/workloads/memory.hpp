// Resident bytes, so that memory from mmap and whole huge pages count too.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

[[noreturn]] inline void report_growth(double bytes_before, std::size_t count) {
  report({(resident_bytes() - bytes_before) / static_cast<double>(count), count});
}

// Beyond the program's own structs. A page is too coarse for one small loop, so this uses many.
inline void timer_memory(const settings& given) {
  const std::size_t count = given.count("timers");
  std::deque<lib::loop> loops(std::clamp<std::size_t>(100'000 / count, 1, 200));
  std::vector<lib::timer> timers(count * loops.size());
  counter expired;
  for (std::size_t index = 0; index < timers.size(); ++index) {
    timers[index].open<&counter::add>(loops[index / count], &expired);
  }
  for (lib::loop& loop : loops) loop.poll();

  const double before = resident_bytes();
  random_numbers random;
  for (std::size_t index = 0; index < timers.size(); ++index) {
    timers[index].start(loops[index / count], lib::timeout_of(random.between(600, 1200)));
  }
  for (lib::loop& loop : loops) loop.poll();
  require(expired.calls == 0, "a timer fired early");
  report_growth(before, timers.size());
}

// A read watcher on a quiet socket. In full, also an idle timeout and the structs of both.
inline void connection_memory(const settings& given) {
  const bool in_full = given["full"] != 0;
  std::vector<socket_pair> pairs(given.count("pairs"));
  std::generate(pairs.begin(), pairs.end(), make_socket_pair);
  const std::size_t count = pairs.size() * 2;
  lib::loop loop;
  loop.poll();
  counter callbacks;

  double before = resident_bytes();
  std::vector<lib::readiness> readers(count);
  std::vector<lib::timer> timeouts(in_full ? count : 0);
  if (!in_full) before = resident_bytes();
  for (std::size_t index = 0; index < count; ++index) {
    const socket_pair& pair = pairs[index / 2];
    readers[index].open<&counter::add>(loop, &callbacks, index % 2 ? pair.far : pair.near);
    readers[index].start_reading(loop);
    if (in_full) {
      timeouts[index].open<&counter::add>(loop, &callbacks);
      timeouts[index].start(loop, lib::timeout_of(600));
    }
    if (index % 100 == 99) loop.poll();
  }
  loop.poll();
  require(callbacks.calls == 0, "a quiet connection had an event");
  report_growth(before, count);
}

inline void loop_memory(const settings& given) {
  const double before = resident_bytes();
  std::deque<lib::loop> loops(given.count("loops"));
  for (lib::loop& loop : loops) loop.poll();
  report_growth(before, loops.size());
}

}  // namespace bench
