#include "behaviour/watchers.hpp"

#include <utility>

namespace evloom::test {
namespace {

std::string trail;

void end_run(struct ev_loop* loop, ev_timer*, int) { ev_break(loop, EVBREAK_ALL); }

// Runs the loop beside a timer, and tells whether that expired.
bool outlasts(struct ev_loop* loop, int flags, ev_tstamp seconds, bool hold_loop) {
  ev_timer limit;
  ev_timer_init(&limit, end_run, seconds, 0);
  ev_now_update(loop);
  ev_timer_start(loop, &limit);
  if (!hold_loop) ev_unref(loop);
  ev_run(loop, flags);
  if (!hold_loop) ev_ref(loop);
  const bool expired = limit.active == 0;
  ev_timer_stop(loop, &limit);
  return expired;
}

poll_hooks& hooks_of(struct ev_loop* loop) { return *static_cast<poll_hooks*>(ev_userdata(loop)); }

}  // namespace

void note(const std::string& word) { trail += trail.empty() ? word : ' ' + word; }

std::string take_trail() { return std::exchange(trail, {}); }

std::string step(struct ev_loop* loop) {
  ev_run(loop, EVRUN_NOWAIT);
  return take_trail();
}

bool returns_by_itself(struct ev_loop* loop, int flags) {
  return !outlasts(loop, flags, patience, false);
}

bool sleeps(struct ev_loop* loop) { return outlasts(loop, EVRUN_ONCE, moment, true); }

void record::add_call(int events) {
  ++calls;
  revents = events;
  if (name != nullptr) note(name);
  if (action) action();
}

poll_hooks::poll_hooks(struct ev_loop* loop) : loop_(loop) {
  ev_set_userdata(loop, this);
  ev_set_loop_release_cb(
      loop, [](struct ev_loop* polling) noexcept { hooks_of(polling).release(); },
      [](struct ev_loop* polling) noexcept { hooks_of(polling).acquire(); });
}

poll_hooks::~poll_hooks() { ev_set_loop_release_cb(loop_, nullptr, nullptr); }

unsigned embeddable_backend() {
  if ((backend() & ev_embeddable_backends()) != 0) return backend();
  return ev_embeddable_backends() & ev_supported_backends() & ~unsigned{EVBACKEND_IOURING};
}

}  // namespace evloom::test
