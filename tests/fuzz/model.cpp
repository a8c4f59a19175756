#include "model.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace evloom::fuzz {
namespace {

constexpr int io_bits = EV_READ | EV_WRITE;

bool has_bad_arguments(const subject& self) {
  const ev_any_watcher& watcher = self.watcher;
  switch (self.type) {
    case EV_IO: return watcher.io.fd < 0 || (watcher.io.events & ~(io_bits | EV__IOFDSET));
    case EV_TIMER: return std::isnan(self.deadline) || !(watcher.timer.repeat >= 0);
    case EV_PERIODIC:
      return std::isnan(watcher.periodic.offset) || !(watcher.periodic.interval >= 0);
    case EV_SIGNAL: return watcher.signal.signum != SIGUSR1 && watcher.signal.signum != SIGUSR2;
    case EV_EMBED: return watcher.embed.other == nullptr;
    default: return false;
  }
}

bool is_on_closed_file(const subject& self) { return self.type == EV_IO && !self.target->open; }

int priority_of(const subject& self) {
  return std::clamp(self.watcher.w.priority, EV_MINPRI, EV_MAXPRI);
}

}  // namespace

void fail(const char* condition, int line) {
  std::fprintf(stderr, "the library departs from the model, at line %d: %s\n", line, condition);
  std::abort();
}

void model::arm(subject& self, double deadline) {
  self.deadline = deadline;
  self.armed = ++armings_;
}

void model::refuse(subject& self) {
  self.active = false;
  self.refused = true;
  // Whatever was pending now waits with the error.
  self.allowed |= std::exchange(self.owed, 0);
  self.allowed |= EV_ERROR | (self.type == EV_IO ? io_bits : 0);
}

void model::start(subject& self) {
  if (self.active) return;
  if (has_bad_arguments(self)) return refuse(self);
  self.active = true;
  self.poked = false;
  if (self.type == EV_TIMER) arm(self, monotonic + self.deadline);
}

void model::stop(subject& self) {
  if (self.active && self.type == EV_TIMER) self.deadline -= monotonic;
  self.active = self.refused = self.poked = false;
  self.owed = self.allowed = 0;
  self.fell_due = 0;
}

void model::again(subject& self) {
  const double repeat = self.watcher.timer.repeat;
  stop(self);
  if (!(repeat >= 0)) return refuse(self);
  self.active = repeat > 0;
  if (self.active) arm(self, monotonic + repeat);
}

void model::feed(subject& self, int bits) {
  // Fed bits join a refusal that is waiting for the next iteration.
  (self.refused ? self.allowed : self.owed) |= bits;
}

void model::feed_file(const file& target, int bits) {
  for (subject& each : subjects) {
    if (each.active && each.type == EV_IO && each.target == &target)
      feed(each, each.watcher.io.events & bits & io_bits);
  }
}

void model::feed_signal(int number) {
  signal_polls_[number == SIGUSR2] = 2;
  for (subject& each : subjects)
    each.poked |= each.active && each.type == EV_SIGNAL && each.watcher.signal.signum == number;
}

void model::send(subject& self) {
  if (!self.active) return;
  self.poked = true;
  self.allowed |= EV_ASYNC;
}

void model::cleared(subject& self, int bits) {
  // Signals and asyncs are queued late, by a hidden watcher.
  const int late = EV_SIGNAL | EV_ASYNC | EV_PREPARE;
  REQUIRE((self.owed & ~late & ~bits) == 0 && self.refused == ((bits & EV_ERROR) != 0));
  self.owed &= ~bits;
  self.refused = false;
  self.fell_due = 0;
  if (bits & late) self.poked = false;
}

void model::pause(double seconds) {
  monotonic += seconds;
  for (subject& each : subjects)
    if (each.active && each.type == EV_TIMER) each.deadline += seconds;
}

void model::begin_run() {
  for (subject& each : subjects) {
    if (each.refused) each.owed |= EV_ERROR;
    if (each.active && each.type == EV_PREPARE) each.owed |= EV_PREPARE;
  }
}

void model::polled() {
  for (int& polls : signal_polls_) polls -= polls > 0;
  for (subject& each : subjects)
    if (each.active) poll(each);
}

void model::poll(subject& self) {
  const ev_any_watcher& watcher = self.watcher;
  if (self.type == EV_IO) {
    const int wanted = watcher.io.events & io_bits;
    if (!self.target->open) {
      self.owed |= wanted ? EV_ERROR : 0;
    } else {
      self.owed |= wanted & (self.target->readable ? io_bits : EV_WRITE);
    }
  } else if (self.type == EV_TIMER && self.deadline < monotonic) {
    self.fell_due = self.owed == 0 ? self.deadline : 0;
    self.was_armed = self.armed;
    self.owed |= EV_TIMER;
    if (watcher.timer.repeat > 0) {
      // Repeats are armed in firing order, which the model does not track.
      self.deadline = std::fmax(self.deadline + watcher.timer.repeat, monotonic);
      if (std::isinf(watcher.timer.repeat)) self.deadline = INFINITY;
      self.armed = 0;
    } else {
      self.active = false;
      self.deadline -= monotonic;
    }
  } else if (self.type == EV_PERIODIC && ev_periodic_at(&watcher.periodic) < wall()) {
    self.owed |= EV_PERIODIC;
    self.active = watcher.periodic.interval > 0;
  } else if (self.type == EV_CHECK || self.poked) {
    self.owed |= self.type;
  }
}

void model::end_run(int references) {
  int active = 0;
  bool refused = false;
  for (const subject& each : subjects) {
    REQUIRE(each.owed == 0);
    active += each.active && each.type != EV_CLEANUP;
    refused |= each.refused;
  }
  // An error that has yet to be delivered keeps the loop running.
  REQUIRE(references == active || (active == 0 && references == 1 && (refused || starved)));
}

void model::failed(subject& self, int errnum) {
  if (self.refused && !self.active && errnum != ENOMEM) return;
  REQUIRE((errnum == ENOMEM && starved) || (errnum == EBADF && is_on_closed_file(self)));
  if (self.type == EV_TIMER) self.deadline = self.watcher.timer.at;
  refuse(self);
}

void model::called(subject& self, int revents, bool shuffled) {
  int possible = self.owed | self.allowed;
  if (self.active) possible |= self.type & (EV_IDLE | EV_PREPARE | EV_FORK | EV_CLEANUP | EV_EMBED);
  if (self.active && self.type == EV_SIGNAL && signal_polls_[self.watcher.signal.signum == SIGUSR2])
    possible |= EV_SIGNAL;
  REQUIRE(revents != 0 && (revents & ~possible) == 0);
  REQUIRE((self.owed & ~revents & ~(EV_SIGNAL | EV_ASYNC | EV_PREPARE)) == 0);
  REQUIRE(!ev_is_pending(&self.watcher.w) && self.refused == ((revents & EV_ERROR) != 0));

  // In a large population, a sample is enough.
  for (const subject& other : subjects.first(std::min<size_t>(subjects.size(), 100))) {
    if (!ev_is_pending(&other.watcher.w) || other.refused || self.refused || starved) continue;
    REQUIRE(priority_of(other) <= priority_of(self));
    if (self.fell_due == 0 || other.fell_due == 0 || priority_of(other) != priority_of(self))
      continue;
    REQUIRE(self.fell_due <= other.fell_due);
    if (self.fell_due == other.fell_due && other.was_armed != 0 && !shuffled)
      REQUIRE(self.was_armed < other.was_armed);
  }
  self.owed &= ~revents;
  self.allowed &= EV_ASYNC;
  self.refused = false;
  self.fell_due = 0;
  if (revents & (EV_SIGNAL | EV_ASYNC)) self.poked = false;
}

void model::compare() const {
  for (const subject& each : subjects) {
    const ev_any_watcher& watcher = each.watcher;
    REQUIRE(each.active == (ev_is_active(&watcher.w) != 0));
    if (each.refused) REQUIRE(ev_is_pending(&watcher.w));
    if (each.active && each.type == EV_TIMER) REQUIRE(watcher.timer.at == each.deadline);
    if (each.active && each.type == EV_PERIODIC && watcher.periodic.interval > 0)
      REQUIRE(ev_periodic_at(&watcher.periodic) <= wall() + watcher.periodic.interval);
  }
}

}  // namespace evloom::fuzz
