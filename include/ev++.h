// ev++.h: libev's C++ classes, on evloom. SPDX-License-Identifier: BSD-2-Clause
//
// Header-only, for C++11 and later. Each member does what the ev.h function of the same name does,
// and is described here only where it adds something. The headers in evloom/ are safer.
//
//   struct reader {
//     ev::io input;
//     void on_input(ev::io& watcher, int revents);
//     explicit reader(int fd) {
//       input.set<reader, &reader::on_input>(this);
//       input.start(fd, ev::READ);
//     }
//   };
#ifndef EVPP_H__
#define EVPP_H__

#include <stdexcept>
#include <type_traits>

#include "ev.h"

// A loop among parameters or arguments, which a vendored copy may be configured not to have.
#if EV_MULTIPLICITY
#define EVPP_LOOP(loop) loop
#define EVPP_LOOP_(loop) loop,
#else
#define EVPP_LOOP(loop)
#define EVPP_LOOP_(loop)
#endif

namespace ev {

using tstamp = ev_tstamp;

// Event bits. A macro named ERROR, as some logging libraries define, would hide one.
#undef ERROR
enum {
  UNDEF = EV_UNDEF,
  NONE = EV_NONE,
  READ = EV_READ,
  WRITE = EV_WRITE,
#if EV_COMPAT3
  TIMEOUT = EV_TIMER,
#endif
  TIMER = EV_TIMER,
  PERIODIC = EV_PERIODIC,
  SIGNAL = EV_SIGNAL,
  CHILD = EV_CHILD,
  STAT = EV_STAT,
  IDLE = EV_IDLE,
  PREPARE = EV_PREPARE,
  CHECK = EV_CHECK,
  EMBED = EV_EMBED,
  FORK = EV_FORK,
  ASYNC = EV_ASYNC,
  ERROR = EV_ERROR
};

// Flags for creating a loop. Every EVFLAG_* and EVBACKEND_* value works too.
enum {
  AUTO = EVFLAG_AUTO,
  NOENV = EVFLAG_NOENV,
  FORKCHECK = EVFLAG_FORKCHECK,
  SELECT = EVBACKEND_SELECT,
  POLL = EVBACKEND_POLL,
  EPOLL = EVBACKEND_EPOLL,
  KQUEUE = EVBACKEND_KQUEUE,
  DEVPOLL = EVBACKEND_DEVPOLL,
  PORT = EVBACKEND_PORT
};

// Flags for run.
enum {
#if EV_COMPAT3
  NONBLOCK = EVRUN_NOWAIT,
  ONESHOT = EVRUN_ONCE,
#endif
  NOWAIT = EVRUN_NOWAIT,
  ONCE = EVRUN_ONCE
};

// How many nested runs break_loop ends.
enum how_t { ONE = EVBREAK_ONE, ALL = EVBREAK_ALL };

inline tstamp now(EV_P) noexcept { return ev_now(EV_A); }
inline void delay(tstamp seconds) noexcept { ev_sleep(seconds); }
inline int version_major() noexcept { return ev_version_major(); }
inline int version_minor() noexcept { return ev_version_minor(); }
inline unsigned supported_backends() noexcept { return ev_supported_backends(); }
inline unsigned recommended_backends() noexcept { return ev_recommended_backends(); }
inline unsigned embeddable_backends() noexcept { return ev_embeddable_backends(); }
inline void set_allocator(void* (*hook)(void*, long)) noexcept { ev_set_allocator(hook); }
inline void set_syserr_cb(void (*hook)(const char*)) noexcept { ev_set_syserr_cb(hook); }

namespace detail {

// `evloom` reads the bound method from these callbacks' names. They are classes because libstdc++
// cannot demangle the name that newer clang gives to a function template with such parameters.
template <class Raw, class Watcher, class Object, void (Object::*Method)(Watcher&, int)>
struct method_adapter {
  static void call(EVPP_LOOP_(struct ev_loop*) Raw* raw, int revents) {
    (static_cast<Object*>(raw->data)->*Method)(*static_cast<Watcher*>(raw), revents);
  }
};
template <class Raw, class Object, void (Object::*Method)()>
struct bare_method_adapter {
  static void call(EVPP_LOOP_(struct ev_loop*) Raw* raw, int) {
    (static_cast<Object*>(raw->data)->*Method)();
  }
};
template <class Object, void (Object::*Method)(int)>
struct once_adapter {
  static void call(int revents, void* object) { (static_cast<Object*>(object)->*Method)(revents); }
};
template <class Object, void (Object::*Method)()>
struct bare_once_adapter {
  static void call(int, void* object) { (static_cast<Object*>(object)->*Method)(); }
};

}  // namespace detail

// ---- Loops ----

// Thrown when a loop cannot be created. evx_last_error(nullptr, ...) has the cause.
struct bad_loop : std::runtime_error {
  bad_loop() : std::runtime_error("the event loop could not be created") {}
};

// Refers to a loop without owning it, and converts to and from the C pointer.
struct loop_ref {
  loop_ref(struct ev_loop* loop) noexcept : raw_loop(loop) {}

  operator struct ev_loop *() const noexcept { return raw_loop; }
  bool operator==(const loop_ref& other) const noexcept { return raw_loop == other.raw_loop; }
  bool operator!=(const loop_ref& other) const noexcept { return raw_loop != other.raw_loop; }
  bool operator==(const struct ev_loop* other) const noexcept { return raw_loop == other; }
  bool operator!=(const struct ev_loop* other) const noexcept { return raw_loop != other; }
  bool operator==(struct ev_loop* other) const noexcept { return raw_loop == other; }
  bool operator!=(struct ev_loop* other) const noexcept { return raw_loop != other; }
  bool is_default() const noexcept { return ev_is_default_loop(EVPP_LOOP(raw_loop)) != 0; }

  // Exceptions from callbacks pass through.
  void run(int flags = 0) { ev_run(EVPP_LOOP_(raw_loop) flags); }
  void break_loop(how_t how = ONE) noexcept { ev_break(EVPP_LOOP_(raw_loop) how); }
#if EV_COMPAT3
  void loop(int flags = 0) { run(flags); }
  void unloop(how_t how = ONE) noexcept { break_loop(how); }
#endif

  // ev_loop_fork.
  void post_fork() noexcept { ev_loop_fork(EVPP_LOOP(raw_loop)); }
  void ref() noexcept { ev_ref(EVPP_LOOP(raw_loop)); }
  void unref() noexcept { ev_unref(EVPP_LOOP(raw_loop)); }
  unsigned backend() const noexcept { return ev_backend(EVPP_LOOP(raw_loop)); }
  tstamp now() const noexcept { return ev_now(EVPP_LOOP(raw_loop)); }
  unsigned iteration() const noexcept { return ev_iteration(EVPP_LOOP(raw_loop)); }
  unsigned depth() const noexcept { return ev_depth(EVPP_LOOP(raw_loop)); }
  void set_io_collect_interval(tstamp seconds) noexcept {
    ev_set_io_collect_interval(EVPP_LOOP_(raw_loop) seconds);
  }
  void set_timeout_collect_interval(tstamp seconds) noexcept {
    ev_set_timeout_collect_interval(EVPP_LOOP_(raw_loop) seconds);
  }
  void feed_fd_event(int fd, int revents) noexcept {
    ev_feed_fd_event(EVPP_LOOP_(raw_loop) fd, revents);
  }
  void feed_signal_event(int signum) noexcept { ev_feed_signal_event(EVPP_LOOP_(raw_loop) signum); }

  // ev_once, calling a C callback, a method, an object's operator() or a function.
  void once(int fd, int events, tstamp timeout, void (*callback)(int, void*), void* arg = nullptr) {
    ev_once(EVPP_LOOP_(raw_loop) fd, events, timeout, callback, arg);
  }
  template <class Object, void (Object::*Method)(int)>
  void once(int fd, int events, tstamp timeout, Object* object) {
    once(fd, events, timeout, detail::once_adapter<Object, Method>::call, object);
  }
  template <class Object, void (Object::*Method)()>
  void once(int fd, int events, tstamp timeout, Object* object) {
    once(fd, events, timeout, detail::bare_once_adapter<Object, Method>::call, object);
  }
  template <class Object>
  void once(int fd, int events, tstamp timeout, Object* object) {
    auto call = [](int revents, void* arg) { (*static_cast<Object*>(arg))(revents); };
    once(fd, events, timeout, call, const_cast<void*>(static_cast<const void*>(object)));
  }
  template <void (*Function)(int)>
  void once(int fd, int events, tstamp timeout) {
    once(
        fd, events, timeout, +[](int revents, void*) { Function(revents); }, nullptr);
  }
  template <void (*Function)()>
  void once(int fd, int events, tstamp timeout) {
    once(
        fd, events, timeout, +[](int, void*) { Function(); }, nullptr);
  }

  struct ev_loop* raw_loop;
};

#if EV_MULTIPLICITY
// Creates a loop or throws bad_loop, and destroys it. Declare it before its watchers.
struct dynamic_loop : loop_ref {
  dynamic_loop(unsigned flags = AUTO) : loop_ref(ev_loop_new(flags)) {
    if (raw_loop == nullptr) throw bad_loop();
  }
  dynamic_loop(const dynamic_loop&) = delete;
  dynamic_loop& operator=(const dynamic_loop&) = delete;
  ~dynamic_loop() { ev_loop_destroy(raw_loop); }
};
#endif

// The default loop, created with `flags` if it does not exist; throws bad_loop if that fails.
// The loop outlives this object.
struct default_loop : loop_ref {
  default_loop(unsigned flags = AUTO)
      : loop_ref(ev_default_loop(flags) ? ev_default_loop_ptr : nullptr) {
    if (raw_loop == nullptr) throw bad_loop();
  }
  default_loop(const default_loop&) = delete;
  default_loop& operator=(const default_loop&) = delete;
};

#if EV_MULTIPLICITY
inline loop_ref get_default_loop() noexcept { return ev_default_loop(0); }
#else
inline loop_ref get_default_loop() noexcept { return ev_default_loop_ptr; }
#endif

// ---- Watchers ----

namespace detail {

template <class Raw>
struct calls;

#define EVPP_CALLS(type)                                                                       \
  template <>                                                                                  \
  struct calls<ev_##type> {                                                                    \
    static void start(EV_P_ ev_##type* watcher) noexcept { ev_##type##_start(EV_A_ watcher); } \
    static void stop(EV_P_ ev_##type* watcher) noexcept { ev_##type##_stop(EV_A_ watcher); }   \
  }
EVPP_CALLS(io);
EVPP_CALLS(timer);
EVPP_CALLS(periodic);
EVPP_CALLS(signal);
EVPP_CALLS(child);
EVPP_CALLS(stat);
EVPP_CALLS(idle);
EVPP_CALLS(prepare);
EVPP_CALLS(check);
EVPP_CALLS(embed);
EVPP_CALLS(fork);
EVPP_CALLS(async);
#undef EVPP_CALLS

}  // namespace detail

// What every watcher has. A watcher is its C structure followed by `loop`, so it can be passed to
// the C functions and macros. It cannot be copied, and it stops when it is destroyed.
//
// Before the first start, bind a callback with one of the `set` templates, which use `data`, and
// give the watcher its arguments with its own `set` or `start`. Those restart an active watcher.
template <class Raw, class Watcher>
struct base : Raw {
  // NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): programs derive from it too.
  base(loop_ref owner) noexcept : Raw(), loop(owner) {}
  base(const base&) = delete;
  base& operator=(const base&) = delete;
  ~base() {
    // The loop of a stopped watcher may be gone already.
    if (is_active() || is_pending()) stop();
  }

  // Moves a watcher that is neither active nor pending to another loop.
  void set(struct ev_loop* owner) noexcept { loop = owner; }

  // Binds a function, and stores `user_data` in `data`.
  template <void (*Function)(Watcher&, int)>
  void set(void* user_data = nullptr) noexcept {
    set_(user_data,
         [](EVPP_LOOP_(struct ev_loop*) Raw* raw, int revents) { Function(self(raw), revents); });
  }

  // Binds a method, with or without arguments. The object is not copied.
  template <class Object, void (Object::*Method)(Watcher&, int)>
  void set(Object* object) noexcept {
    set_(object, detail::method_adapter<Raw, Watcher, Object, Method>::call);
  }
  template <class Object, void (Object::*Method)()>
  void set(Object* object) noexcept {
    set_(object, detail::bare_method_adapter<Raw, Object, Method>::call);
  }

  // Binds the operator() of an object, such as a lambda. The object is not copied.
  template <class Object>
  typename std::enable_if<std::is_class<Object>::value>::type set(Object* object) noexcept {
    set_(object, [](EVPP_LOOP_(struct ev_loop*) Raw* raw, int revents) {
      (*static_cast<Object*>(raw->data))(self(raw), revents);
    });
  }

  // Binds a C callback, and stores `user_data` in `data`.
  void set_(const void* user_data,
            void (*callback)(EVPP_LOOP_(struct ev_loop*) Raw*, int)) noexcept {
    this->data = const_cast<void*>(user_data);
    this->cb = callback;
  }

  void start() noexcept { detail::calls<Raw>::start(EVPP_LOOP_(loop) this); }
  void stop() noexcept { detail::calls<Raw>::stop(EVPP_LOOP_(loop) this); }
  bool is_active() const noexcept { return this->active != 0; }
  bool is_pending() const noexcept { return this->pending != 0; }

  // Calls the callback now, or queues it.
  void operator()(int revents = EV_UNDEF) {
    ev_invoke(EVPP_LOOP_(loop) static_cast<Raw*>(this), revents);
  }
  void feed_event(int revents) noexcept {
    ev_feed_event(EVPP_LOOP_(loop) static_cast<Raw*>(this), revents);
  }

  loop_ref loop;

 protected:
  template <class Change>
  void while_stopped(Change change) noexcept {
    const bool was_active = is_active();
    if (was_active) stop();
    change(static_cast<Raw*>(this));
    if (was_active) start();
  }

 private:
  static Watcher& self(Raw* raw) noexcept { return *static_cast<Watcher*>(raw); }
};

// A descriptor is ready for READ or WRITE.
struct io : base<ev_io, io> {
  io(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(int descriptor, int mask) noexcept {
    while_stopped([=](ev_io* raw) { ev_io_set(raw, descriptor, mask); });
  }
  // Changes the mask alone, which is cheaper. The descriptor must still be the same file.
  void set(int mask) noexcept {
    while_stopped([=](ev_io* raw) { ev_io_modify(raw, mask); });
  }
  void start(int descriptor, int mask) noexcept {
    set(descriptor, mask);
    start();
  }
};

// A delay has passed, and then each `period`.
struct timer : base<ev_timer, timer> {
  timer(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(tstamp after, tstamp period = 0) noexcept {
    while_stopped([=](ev_timer* raw) { ev_timer_set(raw, after, period); });
  }
  void start(tstamp after, tstamp period = 0) noexcept {
    set(after, period);
    start();
  }
  void again() noexcept { ev_timer_again(EVPP_LOOP_(loop) this); }
  tstamp remaining() noexcept { return ev_timer_remaining(EVPP_LOOP_(loop) this); }
};

// The wall clock has reached `origin`, or `origin` plus a multiple of `period`, or the time that
// `reschedule` returned.
struct periodic : base<ev_periodic, periodic> {
  periodic(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(tstamp origin, tstamp period = 0,
           decltype(reschedule_cb) reschedule = nullptr) noexcept {
    while_stopped([=](ev_periodic* raw) { ev_periodic_set(raw, origin, period, reschedule); });
  }
  void start(tstamp origin, tstamp period = 0,
             decltype(reschedule_cb) reschedule = nullptr) noexcept {
    set(origin, period, reschedule);
    start();
  }
  void again() noexcept { ev_periodic_again(EVPP_LOOP_(loop) this); }
};

// A signal has arrived.
struct sig : base<ev_signal, sig> {
  sig(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(int number) noexcept {
    while_stopped([=](ev_signal* raw) { ev_signal_set(raw, number); });
  }
  void start(int number) noexcept {
    set(number);
    start();
  }
};

// A child (0: any) has ended or, with `trace`, has stopped or continued. See rpid and rstatus.
struct child : base<ev_child, child> {
  child(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(int process, int trace = 0) noexcept {
    while_stopped([=](ev_child* raw) { ev_child_set(raw, process, trace); });
  }
  void start(int process, int trace = 0) noexcept {
    set(process, trace);
    start();
  }
};

// A file's attributes have changed. See attr and prev. The path is not copied.
struct stat : base<ev_stat, stat> {
  stat(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  using base::start;

  void set(const char* file, tstamp period = 0) noexcept {
    while_stopped([=](ev_stat* raw) { ev_stat_set(raw, file, period); });
  }
  void start(const char* file, tstamp period = 0) noexcept {
    set(file, period);
    start();
  }
  // ev_stat_stat.
  void update() noexcept { ev_stat_stat(EVPP_LOOP_(loop) this); }
};

// Another loop has events. Without a callback, it is swept automatically.
struct embed : base<ev_embed, embed> {
  embed(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::start;

  void set_embed(struct ev_loop* inner) noexcept {
    while_stopped([=](ev_embed* raw) { ev_embed_set(raw, inner); });
  }
  void start(struct ev_loop* inner) noexcept {
    set_embed(inner);
    start();
  }
  void sweep() { ev_embed_sweep(EVPP_LOOP_(loop) this); }
};

// Some thread or signal handler has called send.
struct async : base<ev_async, async> {
  async(loop_ref owner = get_default_loop()) noexcept : base(owner) {}

  void send() noexcept { ev_async_send(EVPP_LOOP_(loop) this); }
  bool async_pending() noexcept { return ev_async_pending(static_cast<ev_async*>(this)) != 0; }
};

// The other watchers take no arguments, so their `set()` does nothing.

// Nothing else of the same or a higher priority is due.
struct idle : base<ev_idle, idle> {
  idle(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  void set() noexcept {}
};

// The loop is about to poll.
struct prepare : base<ev_prepare, prepare> {
  prepare(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  void set() noexcept {}
};

// The loop has polled.
struct check : base<ev_check, check> {
  check(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  void set() noexcept {}
};

// The loop has learnt of a fork.
struct fork : base<ev_fork, fork> {
  fork(loop_ref owner = get_default_loop()) noexcept : base(owner) {}
  using base::set;
  void set() noexcept {}
};

}  // namespace ev

#undef EVPP_LOOP
#undef EVPP_LOOP_

#endif
