// Asking a loop a question, or lending it a hook, must not cost it its fast paths. This file counts
// the library's calls by defining the functions itself.
#include <evx.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <functional>

#include "support/support.hpp"

namespace {

thread_local struct {
  int writes;
  int registrations;
  int clock_readings;
} calls;

}  // namespace

extern "C" ssize_t write(int fd, const void* bytes, size_t size) {
  ++calls.writes;
  return syscall(SYS_write, fd, bytes, size);
}

extern "C" int epoll_ctl(int set, int operation, int fd, epoll_event* event) noexcept {
  ++calls.registrations;
  return static_cast<int>(syscall(SYS_epoll_ctl, set, operation, fd, event));
}

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  calls.clock_readings += clock == CLOCK_MONOTONIC;
  return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
}

namespace evloom::test {
namespace {

int sleep_in_poll(void* /*context*/, int backend_fd, ev_tstamp timeout) {
  pollfd set{backend_fd, POLLIN, 0};
  return poll(&set, 1, timeout < 0 ? -1 : static_cast<int>(timeout * 1e3 + 0.999));
}

using treatment = void (*)(struct ev_loop*);

void set_hook(struct ev_loop* loop) { ASSERT_EQ(evx_set_wait_cb(loop, sleep_in_poll, nullptr), 0); }
void remove_hook(struct ev_loop* loop) { evx_set_wait_cb(loop, nullptr, nullptr); }
void try_hook(struct ev_loop* loop) {
  set_hook(loop);
  ev_run(loop, EVRUN_NOWAIT);
  remove_hook(loop);
}
void ask_for_descriptor(struct ev_loop* loop) { ASSERT_GE(evx_backend_fd(loop), 0); }
void ask_for_timeout(struct ev_loop* loop) { evx_next_timeout(loop); }

template <class Watcher>
void call_data(struct ev_loop* /*loop*/, Watcher* watcher, int /*revents*/) {
  (*static_cast<std::function<void()>*>(watcher->data))();
}

// Each callback sends again.
int writes_for_sends_in_callbacks(treatment treat) {
  const test_loop loop(EVBACKEND_EPOLL);
  ev_async async;
  int left = 10000;
  std::function<void()> again = [&] {
    --left ? ev_async_send(loop, &async) : ev_async_stop(loop, &async);
  };
  ev_async_init(&async, call_data<ev_async>);
  async.data = &again;
  ev_async_start(loop, &async);
  ev_async_send(loop, &async);
  ev_run(loop, EVRUN_NOWAIT);
  treat(loop);
  calls = {};
  ev_run(loop, 0);
  EXPECT_EQ(left, 0);
  return calls.writes;
}

int writes_for_sends_between_runs(treatment treat) {
  const test_loop loop(EVBACKEND_EPOLL);
  ev_async async;
  int received = 0;
  std::function<void()> count = [&] { ++received; };
  ev_async_init(&async, call_data<ev_async>);
  async.data = &count;
  ev_async_start(loop, &async);
  treat(loop);
  calls = {};
  for (int sent = 0; sent < 10000; ++sent) {
    ev_async_send(loop, &async);
    ev_run(loop, EVRUN_ONCE);
  }
  EXPECT_EQ(received, 10000);
  ev_async_stop(loop, &async);
  return calls.writes;
}

// Each pair is readable from the start, and closed by its callback.
int registrations_for_short_lived_pairs(treatment treat, int run_flags) {
  const test_loop loop(EVBACKEND_EPOLL);
  treat(loop);
  calls = {};
  for (int round = 0; round < 2000; ++round) {
    const channel pair = make_socket_pair();
    pair.put();
    ev_io input;
    std::function<void()> finish = [&] { ev_io_stop(loop, &input); };
    ev_io_init(&input, call_data<ev_io>, pair.reader, EV_READ);
    input.data = &finish;
    ev_io_start(loop, &input);
    EXPECT_EQ(ev_run(loop, run_flags), 0);
  }
  return calls.registrations;
}

TEST(costs, a_send_from_a_callback_writes_nothing) {
  for (const treatment treat : {set_hook, try_hook, ask_for_descriptor, ask_for_timeout})
    EXPECT_EQ(writes_for_sends_in_callbacks(treat), 0);
}

TEST(costs, a_wait_hook_makes_no_send_on_the_loops_thread_write) {
  for (const treatment treat : {set_hook, try_hook})
    EXPECT_EQ(writes_for_sends_between_runs(treat), 0);
}

TEST(costs, a_short_lived_descriptor_is_never_registered) {
  for (const treatment treat : {set_hook, try_hook, ask_for_descriptor, ask_for_timeout}) {
    for (const int run_flags : {EVRUN_ONCE, EVRUN_NOWAIT})
      EXPECT_EQ(registrations_for_short_lived_pairs(treat, run_flags), 0);
  }
}

TEST(costs, a_probe_that_misses_does_not_end_the_hooks_iteration) {
  const test_loop loop(EVBACKEND_EPOLL);
  const channel pair = make_socket_pair();
  ev_io input;
  int received = 0;
  std::function<void()> count = [&] { ++received; };
  ev_io_init(&input, call_data<ev_io>, pair.reader, EV_READ);
  input.data = &count;
  ev_io_start(loop, &input);
  const auto feed_and_sleep = [](void* context, int backend_fd, ev_tstamp timeout) {
    EXPECT_EQ(timeout, -1);
    static_cast<const channel*>(context)->put();
    return sleep_in_poll(nullptr, backend_fd, patience);
  };
  evx_set_wait_cb(loop, feed_and_sleep, const_cast<channel*>(&pair));
  ev_run(loop, EVRUN_ONCE);
  EXPECT_EQ(received, 1);
  ev_io_stop(loop, &input);
}

// A busy loop reads the clock after each wait, and before it only if something needs that.
int clock_readings_per_iteration(struct ev_loop* loop) {
  constexpr int iterations = 100;
  const channel pair = make_socket_pair();
  ev_io output;
  std::function<void()> nothing = [] {};
  ev_io_init(&output, call_data<ev_io>, pair.writer, EV_WRITE);
  output.data = &nothing;
  ev_io_start(loop, &output);
  calls = {};
  for (int round = 0; round < iterations; ++round) ev_run(loop, EVRUN_ONCE);
  ev_io_stop(loop, &output);
  // Rounded, because the first iteration probes, and one that was preempted looks twice.
  return (calls.clock_readings + iterations / 2) / iterations;
}

TEST(costs, end_with_the_setting_that_caused_them) {
  static const evx_observer observer{sizeof observer, {}, {}, {}, {}, {}, {}};
  static const evx_clock clock{sizeof clock, {}, {}, {}};
  using setting = void (*)(struct ev_loop*, bool);
  const setting settings[] = {
      [](struct ev_loop* loop, bool on) { evx_set_observer(loop, on ? &observer : nullptr, loop); },
      [](struct ev_loop* loop, bool on) { evx_set_clock(loop, on ? &clock : nullptr, loop); },
      [](struct ev_loop* loop, bool on) { evx_set_spin(loop, on * 1e-6); },
      [](struct ev_loop* loop, bool on) { ev_set_io_collect_interval(loop, on * 1e-9); },
      [](struct ev_loop* loop, bool on) { ev_set_timeout_collect_interval(loop, on * 1e-9); },
      [](struct ev_loop* loop, bool on) {
        const ev_loop_callback nothing = [](struct ev_loop*) {};
        ev_set_loop_release_cb(loop, on ? nothing : nullptr, on ? nothing : nullptr);
      }};
  const test_loop loop(EVBACKEND_EPOLL);
  for (const setting& set : settings) {
    SCOPED_TRACE(&set - settings);
    set(loop, true);
    EXPECT_GE(clock_readings_per_iteration(loop), 2);
    set(loop, false);
    EXPECT_EQ(clock_readings_per_iteration(loop), 1);
  }
  set_hook(loop);
  EXPECT_EQ(clock_readings_per_iteration(loop), 1);
}

}  // namespace
}  // namespace evloom::test
