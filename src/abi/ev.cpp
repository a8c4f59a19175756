// The ev_* entry points.
#include "ev.h"

#include "core/loop/dispatch.hpp"
#include "core/loop/hosting.hpp"
#include "core/loop/inspection.hpp"
#include "core/loop/iteration.hpp"
#include "core/loop/lifecycle.hpp"
#include "core/loop/settings.hpp"
#include "core/watchers/async.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/once.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/phase_watchers.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/signal_hub.hpp"
#include "core/watchers/stat.hpp"
#include "core/watchers/timer.hpp"

namespace core = evloom::core;
using core::base;
using core::phase;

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
  return core::create_default_loop(flags, core::handle_sigchld);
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
void ev_break(struct ev_loop* loop, int how) noexcept { loop->run.request_break(how); }
void ev_ref(struct ev_loop* loop) noexcept { loop->ledger.ref(); }
void ev_unref(struct ev_loop* loop) noexcept { loop->ledger.unref(); }

ev_tstamp ev_now(struct ev_loop* loop) noexcept { return loop->clock.wall_now(); }
void ev_now_update(struct ev_loop* loop) noexcept { core::update_time(*loop); }
void ev_suspend(struct ev_loop* loop) noexcept { core::update_time(*loop); }
void ev_resume(struct ev_loop* loop) noexcept { core::skip_time(*loop); }

unsigned ev_backend(struct ev_loop* loop) noexcept { return loop->poller.chosen_backend(); }
unsigned ev_iteration(struct ev_loop* loop) noexcept {
  return static_cast<unsigned>(loop->instruments.iterations());
}
unsigned ev_depth(struct ev_loop* loop) noexcept { return loop->run.depth(); }
void ev_verify(struct ev_loop* loop) noexcept { core::verify(*loop); }

void ev_set_io_collect_interval(struct ev_loop* loop, ev_tstamp interval) noexcept {
  core::set_io_collect_interval(*loop, interval);
}
void ev_set_timeout_collect_interval(struct ev_loop* loop, ev_tstamp interval) noexcept {
  core::set_timeout_collect_interval(*loop, interval);
}

void ev_set_userdata(struct ev_loop* loop, void* data) noexcept { loop->userdata = data; }
void* ev_userdata(struct ev_loop* loop) noexcept { return loop->userdata; }

void ev_set_invoke_pending_cb(struct ev_loop* loop, ev_loop_callback invoke) noexcept {
  loop->run.set_invoke_hook(invoke);
}
void ev_set_loop_release_cb(struct ev_loop* loop, ev_loop_callback release,
                            ev_loop_callback acquire) noexcept {
  core::set_lock_hooks(*loop, release, acquire);
}

[[gnu::flatten]] void ev_feed_event(struct ev_loop* loop, void* w, int revents) noexcept {
  loop->pending.push(base(w), revents, core::kind::unknown);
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
void ev_invoke(struct ev_loop* loop, void* w, int revents) { core::invoke(loop, base(w), revents); }

void ev_invoke_pending(struct ev_loop* loop) { core::invoke_pending(*loop); }

void ev_once(struct ev_loop* loop, int fd, int events, ev_tstamp timeout,
             void (*cb)(int revents, void* arg), void* arg) {
  core::start_once(*loop, fd, events, timeout, cb, arg);
}

[[gnu::flatten]] void ev_io_start(struct ev_loop* loop, ev_io* w) noexcept {
  core::start(*loop, w);
}
[[gnu::flatten]] void ev_io_stop(struct ev_loop* loop, ev_io* w) noexcept {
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
void ev_embed_start(struct ev_loop* loop, ev_embed* w) noexcept {
  core::start(*loop, w, {core::run, core::prepare_for_outside_wait});
}
void ev_embed_stop(struct ev_loop* loop, ev_embed* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_async_start(struct ev_loop* loop, ev_async* w) noexcept { core::start(*loop, w); }
void ev_async_stop(struct ev_loop* loop, ev_async* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, w);
}
void ev_idle_start(struct ev_loop* loop, ev_idle* w) noexcept {
  core::start(*loop, base(w), phase::when_idle);
}
void ev_idle_stop(struct ev_loop* loop, ev_idle* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, base(w), phase::when_idle);
}
void ev_prepare_start(struct ev_loop* loop, ev_prepare* w) noexcept {
  core::start(*loop, base(w), phase::before_poll);
}
void ev_prepare_stop(struct ev_loop* loop, ev_prepare* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, base(w), phase::before_poll);
}
void ev_check_start(struct ev_loop* loop, ev_check* w) noexcept {
  core::start(*loop, base(w), phase::after_poll);
}
void ev_check_stop(struct ev_loop* loop, ev_check* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, base(w), phase::after_poll);
}
void ev_fork_start(struct ev_loop* loop, ev_fork* w) noexcept {
  core::start(*loop, base(w), phase::after_fork);
}
void ev_fork_stop(struct ev_loop* loop, ev_fork* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, base(w), phase::after_fork);
}
void ev_cleanup_start(struct ev_loop* loop, ev_cleanup* w) noexcept {
  core::start(*loop, base(w), phase::at_destroy);
}
void ev_cleanup_stop(struct ev_loop* loop, ev_cleanup* w) noexcept {
  if (is_in_use(w)) core::stop(*loop, base(w), phase::at_destroy);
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
