#include "inspect/virtual_time.hpp"

#include "inspect/library.hpp"
#include "inspect/registry.hpp"
#include "inspect/shifted_clocks.hpp"

namespace evloom::inspect {

void time_share::disown() {
  sleeping = false;
  wants_turn = false;
  in_callback = false;
  active_ns = 0;
}

namespace virtual_time {
namespace {

// Nothing tells us that ev_run has returned. A loop that has been silent this long is taken to
// have.
constexpr std::uint64_t silence_ns = 20 * millisecond_ns;
constexpr std::uint64_t least_patience_ns = 50'000;
// How soon to look again at a loop that is busy, in case it stops without another wait.
constexpr double recheck_seconds = 0.002;
constexpr std::uint32_t watchers_walked_per_wait = 256;

settings options;
std::atomic<double> own_offset;
// Under --all-clocks it is the one that the C library's clocks follow.
std::atomic<double>* offset = &own_offset;

double seconds(std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; }
ev_tstamp monotonic(void*) { return seconds(now_ns()) + *offset; }
ev_tstamp wall(void*) { return seconds(now_ns(CLOCK_REALTIME)) + *offset; }

struct others {
  bool busy = false;
  std::uint64_t patient_until_ns = 0;
  observed_loop* earliest = nullptr;
};

others look_at_others(const all_loops& all, const observed_loop* self, std::uint64_t now) {
  others seen;
  for (observed_loop* each = all.first(); each; each = each->next) {
    const time_share& time = each->time;
    // This thread is here, so another loop that it runs is not going anywhere.
    if (each == self || pthread_equal(time.thread, pthread_self())) continue;
    if (!time.sleeping) {
      seen.busy |= time.in_callback || now < time.active_ns + silence_ns;
      continue;
    }
    seen.patient_until_ns = std::max(seen.patient_until_ns, time.patient_until_ns);
    if (time.deadline >= 0 && (!seen.earliest || time.deadline < seen.earliest->time.deadline))
      seen.earliest = each;
  }
  return seen;
}

// Returns the real seconds to wait, which are 0 after a jump.
double try_to_jump(const others& seen, double deadline, std::uint64_t patient_until_ns) {
  const bool another_is_first =
      seen.earliest && (deadline < 0 || seen.earliest->time.deadline < deadline);
  if (another_is_first && !seen.busy && seen.earliest->time.wants_turn) {
    seen.earliest->time.wants_turn = false;
    seen.earliest->wake();
  }
  if (deadline < 0) return -1;

  const double remaining = deadline - monotonic(nullptr);
  if (remaining <= 0) return 0;
  if (another_is_first || seen.busy) return std::min(remaining, recheck_seconds);
  const std::uint64_t until = std::max(patient_until_ns, seen.patient_until_ns);
  if (const std::uint64_t now = now_ns(); now < until)
    return std::min(remaining, seconds(until - now));
  *offset = *offset + remaining;
  return 0;
}

ev_tstamp idle(void*, struct ev_loop* loop, ev_tstamp deadline, int) {
  const all_loops all;
  const std::uint64_t now = now_ns();
  observed_loop* self = all.first();
  while (self && self->loop != loop) self = self->next;
  const others seen = look_at_others(all, self, now);
  if (!self) return try_to_jump(seen, deadline, 0);

  time_share& time = self->time;
  time.sleeping = true;
  time.deadline = deadline;
  if (time.patient_until_ns == 0)
    time.patient_until_ns = now + (time.sources != 0 ? time.patience_ns : 0);
  const double wait = try_to_jump(seen, deadline, time.patient_until_ns);
  time.wants_turn = wait > 0;
  return wait;
}

constexpr evx_clock clock = {sizeof(evx_clock), monotonic, wall, idle};

}  // namespace

void start(const settings& chosen) {
  options = chosen;
  if (options.all_clocks && evloom_read_real_clock) {
    offset = &evloom_clock_shift;
  } else if (options.all_clocks) {
    complain("has loaded libev without evloom's clocks, so --all-clocks does not apply to it");
  }
  libev.set_clock(nullptr, &clock, nullptr);
}

// A change among the watchers that the world can trigger suggests that an answer is on its way.
void before_wait(observed_loop& self) {
  time_share& time = self.time;
  if (time.waits_until_walk > 0) {
    --time.waits_until_walk;
    return;
  }
  std::uint64_t sources = 0;
  std::uint32_t count = 0;
  for_each_watcher(self.loop, [&](const evx_watcher_info& info) {
    ++count;
    const bool outside = info.type == EV_IO || info.type == EV_CHILD || info.type == EV_ASYNC;
    if (outside && info.watcher != &self.wake_up)
      sources += reinterpret_cast<std::uintptr_t>(info.watcher);
  });
  time.waits_until_walk = count / watchers_walked_per_wait;
  if (sources != time.sources) time.patience_ns = options.io_wait_ns;
  time.sources = sources;
}

void after_wait(observed_loop& self) {
  time_share& time = self.time;
  time.thread = pthread_self();
  time.active_ns = now_ns();
  const all_loops all;
  if (!time.sleeping) return;
  time.sleeping = false;
  time.wants_turn = false;

  const bool reached_deadline = time.deadline >= 0 && monotonic(nullptr) >= time.deadline;
  if (reached_deadline) {
    if (!options.fixed_io_wait)
      time.patience_ns = time.patience_ns > least_patience_ns ? time.patience_ns / 2 : 0;
  } else if (!time.woken_by_us) {
    time.patience_ns = options.io_wait_ns;
  }
  if (reached_deadline || !time.woken_by_us) time.patient_until_ns = 0;
  time.woken_by_us = false;
}

void set_in_callback(observed_loop& self, bool inside) {
  self.time.thread = pthread_self();
  self.time.active_ns = now_ns();
  self.time.in_callback = inside;
}

}  // namespace virtual_time
}  // namespace evloom::inspect
