// The evx_* entry points.
#include "evx.h"

#include "core/base/random.hpp"
#include "core/loop/inspection.hpp"
#include "core/loop/recovery.hpp"
#include "core/watchers/timer.hpp"

namespace core = evloom::core;

namespace {

core::error_record last_error_of(const struct ev_loop* loop) {
  return loop ? loop->last_error : core::last_creation_error();
}

// Returns true if the loop has work that its descriptor does not show.
bool expose_to_foreign_host(core::loop& owner) {
  owner.has_foreign_host = true;
  core::update_exposure(owner);
  return core::prepare_for_outside_wait(owner);
}

}  // namespace

extern "C" {

const char* evx_version() noexcept { return EVLOOM_VERSION; }

int evx_last_errno(struct ev_loop* loop) noexcept { return last_error_of(loop).note.errnum; }
size_t evx_last_error(struct ev_loop* loop, char* text, size_t size) noexcept {
  return core::describe(last_error_of(loop), text, size);
}
void evx_set_error_cb(evx_error_cb hook) noexcept { core::set_error_hook(hook); }

int evx_backend_fd(struct ev_loop* loop) noexcept {
  expose_to_foreign_host(*loop);
  return loop->poller->fd();
}

ev_tstamp evx_next_timeout(struct ev_loop* loop) noexcept {
  if (expose_to_foreign_host(*loop) || loop->pending.count() || loop->idle_count) return 0;
  return core::time_to_next_deadline(*loop);
}

int evx_set_wait_cb(struct ev_loop* loop, evx_wait_cb hook, void* context) noexcept {
  if (hook && !(loop->chosen_backend & evloom::backend::embeddable)) return -1;
  loop->waits.hook = hook;
  loop->waits.hook_context = context;
  loop->waits.meticulous |= hook != nullptr;
  core::cancel_alarm(*loop);
  core::update_exposure(*loop);
  return 0;
}

void evx_set_spin(struct ev_loop* loop, ev_tstamp seconds) noexcept {
  loop->waits.spin = seconds > 0 ? seconds : 0;
  loop->waits.meticulous |= seconds > 0;
  core::cancel_alarm(*loop);
}

void evx_walk(struct ev_loop* loop, void (*visit)(void* context, const evx_watcher_info* info),
              void* context) noexcept {
  struct request {
    decltype(visit) function;
    void* context;
  } asked{visit, context};
  const auto pass_on = [](void* pointer, core::kind type, ev_watcher* watcher) {
    if (core::is_hidden(watcher)) return;
    const evx_watcher_info info = core::describe_watcher(type, watcher);
    static_cast<request*>(pointer)->function(static_cast<request*>(pointer)->context, &info);
  };
  core::visit_watchers(*loop, {pass_on, &asked});
}

void evx_read_counters(struct ev_loop* loop, evx_counters* counters) noexcept {
  loop->waits.meticulous = true;
  const size_t size = counters->size < sizeof *counters ? counters->size : sizeof *counters;
  const evx_counters all{size,         loop->references,   loop->iterations, loop->callbacks,
                         loop->errors, loop->waits.waited, loop->lag,        loop->worst_lag};
  memcpy(counters, &all, size);
}

void evx_set_observer(struct ev_loop* loop, const evx_observer* observer, void* context) noexcept {
  const evx_observer* previous = loop->observer;
  void* previous_context = loop->observer_context;
  loop->observer = observer;
  loop->observer_context = context;
  loop->waits.meticulous |= observer != nullptr;
  if (previous && previous->replaced) previous->replaced(previous_context, loop);
}

void evx_set_creation_hooks(const evx_creation_hooks* hooks, void* context) noexcept {
  core::set_creation_hooks(hooks, context);
}

void evx_shuffle(struct ev_loop* loop, uint64_t seed) noexcept {
  loop->random_state = core::scramble(seed) | 1;
}

void evx_set_clock(struct ev_loop* loop, const evx_clock* clock, void* context) noexcept {
  if (!loop) {
    core::process_clock = {clock, context};
    return;
  }
  loop->waits.meticulous = true;
  core::cancel_alarm(*loop);
  core::skip_time(*loop, {clock, context});
}

ev_tstamp evx_monotonic_time(struct ev_loop* loop) noexcept {
  return loop->clock.source().monotonic();
}

void evx_timer_start_at(struct ev_loop* loop, ev_timer* timer, ev_tstamp deadline) noexcept {
  core::start_at(*loop, timer, deadline);
}

}  // extern "C"
