// The event_* exports, written against ev.h alone. Programs and libevent define these names too,
// and theirs may take precedence, so no export here calls another.
#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <new>

#include "sys/memory.hpp"

#pragma GCC visibility push(default)
#include "libev/event.h"
#pragma GCC visibility pop

namespace {

constexpr int io_bits = EV_READ | EV_WRITE;
constexpr int reported_bits = io_bits | EV_SIGNAL | EV_TIMER;
constexpr int added_flags = EVLIST_TIMEOUT | EVLIST_INSERTED | EVLIST_SIGNAL | EVLIST_ACTIVE;
constexpr const char* method_name = "libev";

std::atomic<event_base*> current_base;
std::atomic<bool> default_loop_taken;

struct ev_loop* as_loop(event_base* base) {
  return reinterpret_cast<struct ev_loop*>(base);
}
event_base* as_base(struct ev_loop* loop) { return reinterpret_cast<event_base*>(loop); }

// A negative time is overdue, whereas ev_once would take it to mean "never".
ev_tstamp to_delay(const timeval& time) {
  const ev_tstamp seconds = static_cast<ev_tstamp>(time.tv_sec) + time.tv_usec * 1e-6;
  return seconds > 0 ? seconds : 0;
}

timeval to_timeval(ev_tstamp seconds) {
  // Converting a time beyond the range of time_t would be undefined.
  constexpr auto latest = static_cast<ev_tstamp>(time_t{1} << (sizeof(time_t) * 8 - 2)) * 1.999;
  if (seconds > latest) seconds = latest;
  timeval time{};
  time.tv_sec = static_cast<time_t>(seconds);
  time.tv_usec = static_cast<suseconds_t>((seconds - static_cast<ev_tstamp>(time.tv_sec)) * 1e6);
  return time;
}

// ---- Events ----

// By position rather than through `data`, because programs copy events that are not added.
event* owner_of(void* watcher, size_t offset) {
  return reinterpret_cast<event*>(static_cast<char*>(watcher) - offset);
}

bool is_signal(const event* ev) { return (ev->ev_events & EV_SIGNAL) != 0; }

template <class Watcher>
bool is_in_use(const Watcher& watcher) {
  return watcher.active != 0 || watcher.pending != 0;
}

void remove_event(event* ev) {
  struct ev_loop* loop = as_loop(ev->ev_base);
  if (is_signal(ev)) {
    if (is_in_use(ev->iosig.sig)) ev_signal_stop(loop, &ev->iosig.sig);
  } else if (is_in_use(ev->iosig.io)) {
    ev_io_stop(loop, &ev->iosig.io);
  }
  if (is_in_use(ev->to)) ev_timer_stop(loop, &ev->to);
  ev->ev_flags &= ~added_flags;
}

void report(event* ev, int revents) {
  // The callback may free the event, so a timeout that is also due goes out in the same call.
  revents |= ev_clear_pending(as_loop(ev->ev_base), &ev->to);
  const bool persists = (ev->ev_events & (EV_PERSIST | EV_SIGNAL)) != 0;
  if (!persists || (revents & (EV_TIMER | EV_ERROR)) != 0) remove_event(ev);
  ev->ev_res = revents & reported_bits;
  ev->ev_callback(ev->ev_fd, static_cast<short>(ev->ev_res), ev->ev_arg);
}

template <class Watcher>
void on_source(struct ev_loop*, Watcher* watcher, int revents) {
  report(owner_of(watcher, offsetof(event, iosig)), revents);
}

void on_timeout(struct ev_loop*, ev_timer* timer, int revents) {
  report(owner_of(timer, offsetof(event, to)), revents);
}

bool start_source(struct ev_loop* loop, event* ev) {
  if (is_signal(ev)) {
    ev_signal* watcher = &ev->iosig.sig;
    if (watcher->active == 0) ev_signal_set(watcher, ev->ev_fd);
    ev_signal_start(loop, watcher);
    ev->ev_flags |= EVLIST_SIGNAL;
    return watcher->active != 0;
  }
  if ((ev->ev_events & io_bits) == 0) return true;
  ev_io* watcher = &ev->iosig.io;
  // The number may name a new file since the event was last added.
  if (watcher->active == 0) ev_io_set(watcher, ev->ev_fd, ev->ev_events & io_bits);
  ev_io_start(loop, watcher);
  ev->ev_flags |= EVLIST_INSERTED;
  return watcher->active != 0;
}

bool replace_timeout(struct ev_loop* loop, event* ev, const timeval* timeout) {
  ev_timer_stop(loop, &ev->to);
  ev->ev_flags &= ~EVLIST_TIMEOUT;
  if (timeout == nullptr) return true;
  ev_timer_set(&ev->to, to_delay(*timeout), 0);
  ev_timer_start(loop, &ev->to);
  ev->ev_flags |= EVLIST_TIMEOUT;
  return ev->to.active != 0;
}

// ---- Requests from event_once ----

struct once_request {
  event_base* base;
  int fd;
  event_callback_fn callback;
  void* arg;
  once_request* next = nullptr;
  once_request** link = nullptr;
};

// The requests of every base, so that event_base_free can release those that never fired. A
// cleanup watcher for each would be simpler, but would make destruction run pending callbacks.
class outstanding_requests {
 public:
  void add(once_request* request) {
    pthread_mutex_lock(&mutex_);
    request->next = first_;
    request->link = &first_;
    if (first_ != nullptr) first_->link = &request->next;
    first_ = request;
    pthread_mutex_unlock(&mutex_);
  }

  void release(once_request* request) {
    pthread_mutex_lock(&mutex_);
    unlink(request);
    pthread_mutex_unlock(&mutex_);
    evloom::sys::release(request);
  }

  // Moves a base's requests to another list, which no other thread may know yet.
  void move_to(outstanding_requests& other, const event_base* base) {
    pthread_mutex_lock(&mutex_);
    for (once_request *request = first_, *next; request != nullptr; request = next) {
      next = request->next;
      if (request->base != base) continue;
      unlink(request);
      other.add(request);
    }
    pthread_mutex_unlock(&mutex_);
  }

  void release_all() {
    while (first_ != nullptr) release(first_);
  }

 private:
  static void unlink(once_request* request) {
    *request->link = request->next;
    if (request->next != nullptr) request->next->link = request->link;
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  once_request* first_ = nullptr;
};

constinit outstanding_requests requests;

void on_once(int revents, void* arg) {
  const once_request request = *static_cast<once_request*>(arg);
  requests.release(static_cast<once_request*>(arg));
  request.callback(request.fd, static_cast<short>(revents & reported_bits), request.arg);
}

int request_once(event_base* base, int fd, short events, event_callback_fn callback, void* arg,
                 const timeval* timeout) {
  if (base == nullptr) return -1;
  void* memory = evloom::sys::allocate(sizeof(once_request));
  if (memory == nullptr) return -1;
  auto* request = new (memory) once_request{base, fd, callback, arg};
  requests.add(request);
  ev_once(as_loop(base), fd, events & io_bits, timeout != nullptr ? to_delay(*timeout) : -1,
          on_once, request);
  return 0;
}

// ---- Running ----

int run_base(event_base* base, int flags) {
  if (base == nullptr) return -1;
  return ev_run(as_loop(base), flags) != 0 ? 0 : 1;
}

void on_exit_due(int, void* loop) { ev_break(static_cast<struct ev_loop*>(loop), EVBREAK_ONE); }

int request_exit(event_base* base, const timeval* delay) {
  if (base == nullptr) return -1;
  ev_once(as_loop(base), -1, 0, delay != nullptr ? to_delay(*delay) : 0, on_exit_due, base);
  return 0;
}

}  // namespace

void* event_init() {
  const bool first = !default_loop_taken.exchange(true);
  event_base* base = as_base(first ? ev_default_loop(EVFLAG_AUTO) : ev_loop_new(EVFLAG_AUTO));
  if (base != nullptr) current_base = base;
  if (base == nullptr && first) default_loop_taken = false;
  return base;
}

event_base* event_base_new() { return as_base(ev_loop_new(EVFLAG_AUTO)); }

void event_base_free(event_base* base) {
  if (base == nullptr || ev_is_default_loop(as_loop(base))) return;
  // Both steps come first: once the loop is freed, another thread's new base may have its address.
  outstanding_requests abandoned;
  requests.move_to(abandoned, base);
  event_base* expected = base;
  current_base.compare_exchange_strong(expected, nullptr);
  ev_loop_destroy(as_loop(base));
  abandoned.release_all();
}

const char* event_get_version() { return "4.33"; }
const char* event_get_method() { return method_name; }
const char* event_base_get_method(const event_base*) { return method_name; }

int event_loop(int flags) { return run_base(current_base, flags); }
int event_base_loop(event_base* base, int flags) { return run_base(base, flags); }
int event_dispatch() { return run_base(current_base, 0); }
int event_base_dispatch(event_base* base) { return run_base(base, 0); }
int event_loopexit(timeval* delay) { return request_exit(current_base, delay); }
int event_base_loopexit(event_base* base, timeval* delay) { return request_exit(base, delay); }

void event_set(event* ev, int fd, short events, event_callback_fn callback, void* arg) {
  *ev = event{};
  ev->ev_base = current_base;
  ev->ev_callback = callback;
  ev->ev_arg = arg;
  ev->ev_fd = fd;
  ev->ev_flags = EVLIST_INIT;
  ev->ev_events = events;
  if (is_signal(ev)) {
    ev_signal_init(&ev->iosig.sig, on_source<ev_signal>, fd);
  } else {
    ev_io_init(&ev->iosig.io, on_source<ev_io>, fd, events & io_bits);
  }
  ev_timer_init(&ev->to, on_timeout, 0, 0);
}

event_callback_fn event_get_callback(const event* ev) { return ev->ev_callback; }

int event_base_set(event_base* base, event* ev) {
  if (base != ev->ev_base && (is_in_use(ev->iosig.io) || is_in_use(ev->to))) return -1;
  ev->ev_base = base;
  return 0;
}

int event_add(event* ev, timeval* timeout) {
  struct ev_loop* loop = as_loop(ev->ev_base);
  if (loop == nullptr) return -1;
  if (start_source(loop, ev) && replace_timeout(loop, ev, timeout)) {
    ev->ev_flags |= EVLIST_ACTIVE;
    return 0;
  }
  // This also withdraws the EV_ERROR: libevent's interface refuses by result, not by callback.
  remove_event(ev);
  return -1;
}

int event_del(event* ev) {
  remove_event(ev);
  return 0;
}

void event_active(event* ev, int what, short) {
  struct ev_loop* loop = as_loop(ev->ev_base);
  if (loop == nullptr) return;
  if ((what & EV_TIMER) != 0) ev_feed_event(loop, &ev->to, EV_TIMER);
  if (const int ready = what & (io_bits | EV_SIGNAL)) ev_feed_event(loop, &ev->iosig, ready);
}

int event_pending(event* ev, short events, timeval* deadline) {
  int waiting = 0;
  if (is_in_use(ev->iosig.io)) waiting = is_signal(ev) ? EV_SIGNAL : ev->ev_events & io_bits;
  if (is_in_use(ev->to)) {
    waiting |= EV_TIMER;
    struct ev_loop* loop = as_loop(ev->ev_base);
    const ev_tstamp remaining = ev->to.active != 0 ? ev_timer_remaining(loop, &ev->to) : 0;
    if (deadline != nullptr) *deadline = to_timeval(ev_now(loop) + remaining);
  }
  return waiting & events;
}

int event_once(int fd, short events, event_callback_fn callback, void* arg, timeval* timeout) {
  return request_once(current_base, fd, events, callback, arg, timeout);
}

int event_base_once(event_base* base, int fd, short events, event_callback_fn callback, void* arg,
                    timeval* timeout) {
  return request_once(base, fd, events, callback, arg, timeout);
}

int event_priority_init(int) { return 0; }
int event_base_priority_init(event_base*, int) { return 0; }

int event_priority_set(event* ev, int priority) {
  ev->ev_pri = priority;
  return 0;
}
