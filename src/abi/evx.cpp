// The evx_* entry points.
#include "evx.h"

#include <algorithm>

#include "core/loop/hosting.hpp"
#include "core/loop/inspection.hpp"
#include "core/loop/lifecycle.hpp"
#include "core/loop/settings.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/signal_hub.hpp"
#include "core/watchers/timer.hpp"

namespace core = evloom::core;

namespace {

core::error_record last_error_of(const struct ev_loop* loop) {
  return loop ? loop->ledger.last_error() : core::last_creation_error();
}

}  // namespace

extern "C" {

const char* evx_version() noexcept { return EVLOOM_VERSION; }

int evx_last_errno(struct ev_loop* loop) noexcept { return last_error_of(loop).note.errnum; }
size_t evx_last_error(struct ev_loop* loop, char* text, size_t size) noexcept {
  return core::describe(last_error_of(loop), text, size);
}
void evx_set_error_cb(evx_error_cb hook) noexcept { core::set_error_hook(hook); }

int evx_backend_fd(struct ev_loop* loop) noexcept { return core::descriptor_for_host(*loop); }
ev_tstamp evx_next_timeout(struct ev_loop* loop) noexcept { return core::timeout_for_host(*loop); }

int evx_set_wait_cb(struct ev_loop* loop, evx_wait_cb hook, void* context) noexcept {
  return core::set_sleeper(*loop, {hook, context}) ? 0 : -1;
}

void evx_set_wait_wrapper(struct ev_loop* loop, evx_wait_wrapper wrapper, void* context) noexcept {
  core::set_wait_wrapper(*loop, {wrapper, context});
}

void evx_set_spin(struct ev_loop* loop, ev_tstamp seconds) noexcept {
  core::set_spin(*loop, seconds);
}

void evx_walk(struct ev_loop* loop, void (*visit)(void* context, const evx_watcher_info* info),
              void* context) noexcept {
  core::walk(*loop, visit, context);
}

size_t evx_active_count(struct ev_loop* loop, int types) noexcept {
  return core::count_active(*loop, types);
}

ev_tstamp evx_monotonic_now(struct ev_loop* loop) noexcept { return loop->clock.now(); }

struct ev_loop* evx_signal_loop(int signum) noexcept {
  return core::signal_hub::loop_for(signum);
}

int evx_child_status(int pid, int* status) noexcept {
  return core::find_reaped_child(pid, *status) ? 1 : 0;
}

void evx_describe_loop(struct ev_loop* loop, evx_loop_info* info) noexcept {
  const evx_loop_info all{
      .size = std::min(info->size, sizeof(evx_loop_info)),
      .flags = loop->flags,
      .references = loop->ledger.references(),
      .backend_fd = loop->poller.is_open() ? loop->poller.fd() : -1,
      .signal_fd = core::signal_descriptor(*loop),
      .signal_pending = core::has_uncollected_signal(*loop),
  };
  memcpy(info, &all, all.size);
}

void evx_read_counters(struct ev_loop* loop, evx_counters* counters) noexcept {
  core::read_counters(*loop, *counters);
}

void evx_set_observer(struct ev_loop* loop, const evx_observer* observer, void* context) noexcept {
  core::set_observer(*loop, {observer, context});
}

void evx_set_creation_hooks(const evx_creation_hooks* hooks, void* context) noexcept {
  core::set_creation_hooks(hooks, context);
}

void evx_shuffle(struct ev_loop* loop, uint64_t seed) noexcept {
  loop->instruments.start_shuffling(seed);
}

void evx_set_clock(struct ev_loop* loop, const evx_clock* clock, void* context) noexcept {
  if (loop) return core::set_clock(*loop, {clock, context});
  core::process_clock = {clock, context};
}

ev_tstamp evx_monotonic_time(struct ev_loop* loop) noexcept {
  return loop->clock.source().monotonic();
}

void evx_timer_start_at(struct ev_loop* loop, ev_timer* timer, ev_tstamp deadline) noexcept {
  core::start_at(*loop, timer, deadline);
}

}  // extern "C"
