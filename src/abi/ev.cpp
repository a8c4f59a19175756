// The ev_* entry points.
#include "ev.h"

#include "core/loop/inspection.hpp"
#include "core/loop/recovery.hpp"
#include "core/watchers/async.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/stat.hpp"
#include "core/watchers/timer.hpp"

namespace core = evloom::core;
using core::base;
using core::kind;

#if EVLOOM_ON_LINUX
// Defined only in the copy of the library that `evloom run` gives to programs.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] void evloom_before_loop_creation();
#endif

namespace {

void before_loop_creation() {
#if EVLOOM_ON_LINUX
  if (evloom_before_loop_creation) evloom_before_loop_creation();
#endif
}

// Programs stop stopped watchers on a loop that is null or already destroyed, which libev allows.
template <class Watcher>
bool is_in_use(const Watcher* watcher) {
  return watcher->active | watcher->pending;
}

}  // namespace

extern "C" {

// Programs take this by copy relocation, so it must stay preemptible.
struct ev_loop* ev_default_loop_ptr = nullptr;

int ev_version_major() noexcept { return EV_VERSION_MAJOR; }
int ev_version_minor() noexcept { return EV_VERSION_MINOR; }
unsigned ev_supported_backends() noexcept { return evloom::backend::supported(); }
unsigned ev_recommended_backends() noexcept { return evloom::backend::recommended(); }
unsigned ev_embeddable_backends() noexcept { return evloom::backend::embeddable; }
ev_tstamp ev_time() noexcept { return core::process_clock.wall(); }
void ev_sleep(ev_tstamp delay) noexcept { core::process_clock.sleep(delay); }
void ev_set_allocator(void* (*cb)(void* ptr, long size)) noexcept {
  evloom::sys::set_allocator(cb);
}
void ev_set_syserr_cb(void (*cb)(const char* message)) noexcept { core::set_syserr_hook(cb); }

struct ev_loop* ev_default_loop(unsigned flags) noexcept {
  if (ev_default_loop_ptr) return ev_default_loop_ptr;
  before_loop_creation();
  return core::create_default_loop(flags);
}
struct ev_loop* ev_loop_new(unsigned flags) noexcept {
  before_loop_creation();
  return core::create_loop(flags);
}
void ev_loop_destroy(struct ev_loop* loop) {
  if (loop) core::destroy_loop(*loop);
}
void ev_loop_fork(struct ev_loop* loop) noexcept { core::announce_fork(*loop); }

int ev_run(struct ev_loop* loop, int flags) { return core::run(*loop, flags); }
void ev_break(struct ev_loop* loop, int how) noexcept { loop->break_request = how; }
void ev_ref(struct ev_loop* loop) noexcept { ++loop->references; }
void ev_unref(struct ev_loop* loop) noexcept { --loop->references; }

ev_tstamp ev_now(struct ev_loop* loop) noexcept { return loop->clock.wall_now(); }
void ev_now_update(struct ev_loop* loop) noexcept { core::update_time(*loop); }
void ev_suspend(struct ev_loop* loop) noexcept { core::update_time(*loop); }
void ev_resume(struct ev_loop* loop) noexcept { core::skip_time(*loop, loop->clock.source()); }

unsigned ev_backend(struct ev_loop* loop) noexcept { return loop->chosen_backend; }
unsigned ev_iteration(struct ev_loop* loop) noexcept {
  return static_cast<unsigned>(loop->iterations);
}
unsigned ev_depth(struct ev_loop* loop) noexcept { return loop->depth; }
void ev_verify(struct ev_loop* loop) noexcept { core::verify(*loop); }

void ev_set_io_collect_interval(struct ev_loop* loop, ev_tstamp interval) noexcept {
  loop->waits.io_interval = interval > 0 ? interval : 0;
  loop->waits.meticulous |= interval > 0;
}
void ev_set_timeout_collect_interval(struct ev_loop* loop, ev_tstamp interval) noexcept {
  loop->waits.timeout_interval = interval > 0 ? interval : 0;
  loop->waits.meticulous |= interval > 0;
  core::cancel_alarm(*loop);
}

void ev_set_userdata(struct ev_loop* loop, void* data) noexcept { loop->userdata = data; }
void* ev_userdata(struct ev_loop* loop) noexcept { return loop->userdata; }

void ev_set_invoke_pending_cb(struct ev_loop* loop, ev_loop_callback invoke) noexcept {
  loop->invoke_hook = invoke;
}
void ev_set_loop_release_cb(struct ev_loop* loop, ev_loop_callback release,
                            ev_loop_callback acquire) noexcept {
  loop->release_hook = release;
  loop->acquire_hook = acquire;
  loop->waits.meticulous |= release || acquire;
}

[[gnu::flatten]] void ev_feed_event(struct ev_loop* loop, void* w, int revents) noexcept {
  loop->pending.push(base(w), revents, kind::unknown);
}
void ev_feed_fd_event(struct ev_loop* loop, int fd, int revents) noexcept {
  loop->io.feed(fd, revents);
}
void ev_feed_signal(int signum) noexcept { core::signal_hub::broadcast(signum); }
void ev_feed_signal_event(struct ev_loop* loop, int signum) noexcept {
  core::queue_signal(*loop, signum);
}
int ev_clear_pending(struct ev_loop* loop, void* w) noexcept {
  return loop->pending.withdraw(base(w));
}
unsigned ev_pending_count(struct ev_loop* loop) noexcept { return loop->pending.count(); }
void ev_invoke(struct ev_loop* loop, void* w, int revents) { base(w)->cb(loop, base(w), revents); }

void ev_invoke_pending(struct ev_loop* loop) {
  const bool nested = loop->in_invoke_pending;
  if (loop->pending.has_held() && !nested && !loop->depth) [[unlikely]]
    loop->pending.release_held();
  loop->in_invoke_pending = true;
  core::drain(*loop);
  loop->in_invoke_pending = nested;
}

void ev_once(struct ev_loop* loop, int fd, int events, ev_tstamp timeout,
             void (*cb)(int revents, void* arg), void* arg) {
  core::start_once(*loop, fd, events, timeout, cb, arg);
}

void ev_io_start(struct ev_loop* loop, ev_io* w) noexcept { core::start(*loop, w); }
void ev_io_stop(struct ev_loop* loop, ev_io* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
[[gnu::flatten]] void ev_timer_start(struct ev_loop* loop, ev_timer* w) noexcept {
  core::start(*loop, w);
}
[[gnu::flatten]] void ev_timer_stop(struct ev_loop* loop, ev_timer* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_periodic_start(struct ev_loop* loop, ev_periodic* w) noexcept { core::start(*loop, w); }
void ev_periodic_stop(struct ev_loop* loop, ev_periodic* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_signal_start(struct ev_loop* loop, ev_signal* w) noexcept { core::start(*loop, w); }
void ev_signal_stop(struct ev_loop* loop, ev_signal* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_child_start(struct ev_loop* loop, ev_child* w) noexcept { core::start(*loop, w); }
void ev_child_stop(struct ev_loop* loop, ev_child* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_stat_start(struct ev_loop* loop, ev_stat* w) noexcept { core::start(*loop, w); }
void ev_stat_stop(struct ev_loop* loop, ev_stat* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_embed_start(struct ev_loop* loop, ev_embed* w) noexcept { core::start(*loop, w); }
void ev_embed_stop(struct ev_loop* loop, ev_embed* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_async_start(struct ev_loop* loop, ev_async* w) noexcept { core::start(*loop, w); }
void ev_async_stop(struct ev_loop* loop, ev_async* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_idle_start(struct ev_loop* loop, ev_idle* w) noexcept {
  core::start_listed(*loop, base(w), kind::idle);
}
void ev_idle_stop(struct ev_loop* loop, ev_idle* w) noexcept {
  if (is_in_use(w)) core::stop_listed(*loop, base(w), kind::idle);
}
void ev_prepare_start(struct ev_loop* loop, ev_prepare* w) noexcept {
  core::start_listed(*loop, base(w), kind::prepare);
}
void ev_prepare_stop(struct ev_loop* loop, ev_prepare* w) noexcept {
  if (is_in_use(w)) core::stop_listed(*loop, base(w), kind::prepare);
}
void ev_check_start(struct ev_loop* loop, ev_check* w) noexcept {
  core::start_listed(*loop, base(w), kind::check);
}
void ev_check_stop(struct ev_loop* loop, ev_check* w) noexcept {
  if (is_in_use(w)) core::stop_listed(*loop, base(w), kind::check);
}
void ev_fork_start(struct ev_loop* loop, ev_fork* w) noexcept {
  core::start_listed(*loop, base(w), kind::fork);
}
void ev_fork_stop(struct ev_loop* loop, ev_fork* w) noexcept {
  if (is_in_use(w)) core::stop_listed(*loop, base(w), kind::fork);
}
void ev_cleanup_start(struct ev_loop* loop, ev_cleanup* w) noexcept {
  core::start_listed(*loop, base(w), kind::cleanup);
}
void ev_cleanup_stop(struct ev_loop* loop, ev_cleanup* w) noexcept {
  if (is_in_use(w)) core::stop_listed(*loop, base(w), kind::cleanup);
}

[[gnu::flatten]] void ev_timer_again(struct ev_loop* loop, ev_timer* w) noexcept {
  core::restart(*loop, w);
}
ev_tstamp ev_timer_remaining(struct ev_loop* loop, ev_timer* w) noexcept {
  return w->active ? w->at - loop->clock.now() : w->at;
}
void ev_periodic_again(struct ev_loop* loop, ev_periodic* w) noexcept {
  core::stop(*loop, w);
  core::start(*loop, w);
}
void ev_stat_stat(struct ev_loop* /*loop*/, ev_stat* w) noexcept { core::refresh(w); }
void ev_embed_sweep(struct ev_loop* /*loop*/, ev_embed* w) {
  if (w->other) core::run(*w->other, EVRUN_NOWAIT);
}
[[gnu::flatten]] void ev_async_send(struct ev_loop* loop, ev_async* w) noexcept {
  core::send(*loop, w);
}

}  // extern "C"
