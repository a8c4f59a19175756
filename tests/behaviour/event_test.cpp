// event.h.
#include <libev/event.h>

#include <csignal>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

void on_event(int fd, short what, void* arg) {
  note(std::to_string(fd));
  static_cast<record*>(arg)->add_call(what);
}

struct emulation : with_loop {
  void TearDown() override { event_del(&ev); }

  void set(int fd, short events) {
    event_set(&ev, fd, events, on_event, &result);
    event_base_set(base, &ev);
  }

  int waiting_for() { return event_pending(&ev, -1, nullptr); }

  event_base* const base = reinterpret_cast<event_base*>(static_cast<struct ev_loop*>(loop));
  const channel link = make_socket_pair();
  timeval at_once{0, 0};
  timeval far{1000, 0};
  event ev{};
  record result;
};

TEST_F(emulation, names_itself_libev_and_ignores_priorities) {
  EXPECT_STREQ(event_get_version(), "4.33");
  EXPECT_STREQ(event_get_method(), "libev");
  EXPECT_STREQ(event_base_get_method(base), "libev");
  set(link.reader, EV_READ);
  EXPECT_EQ(event_priority_init(3), 0);
  EXPECT_EQ(event_base_priority_init(base, 3), 0);
  EXPECT_EQ(event_priority_set(&ev, 2), 0);
  EXPECT_EQ(ev.ev_pri, 2);
}

TEST_F(emulation, set_fills_the_public_members) {
  EXPECT_FALSE(event_initialized(&ev));
  set(link.reader, EV_READ | EV_PERSIST);
  EXPECT_TRUE(event_initialized(&ev));
  EXPECT_EQ(EVENT_FD(&ev), link.reader);
  EXPECT_EQ(ev.ev_events, EV_READ | EV_PERSIST);
  EXPECT_EQ(ev.ev_base, base);
  EXPECT_EQ(ev.ev_arg, &result);
  EXPECT_EQ(event_get_callback(&ev), on_event);
  EXPECT_EQ(waiting_for(), 0);
}

TEST_F(emulation, an_event_fires_once_and_then_the_loop_is_empty) {
  set(link.reader, EV_READ);
  EXPECT_EQ(event_add(&ev, &far), 0);
  EXPECT_EQ(waiting_for(), EV_READ | EV_TIMEOUT);
  EXPECT_EQ(event_base_loop(base, EVLOOP_NONBLOCK), 0);
  result.action = [&] { EXPECT_EQ(waiting_for(), 0); };
  link.put();
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(take_trail(), std::to_string(link.reader));
  EXPECT_EQ(result.revents, EV_READ);
  EXPECT_EQ(ev.ev_res, EV_READ);
}

TEST_F(emulation, a_persistent_event_stays_until_deleted_or_timed_out) {
  set(link.writer, EV_WRITE | EV_PERSIST | EV_ET);
  event_add(&ev, &far);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(event_base_loop(base, EVLOOP_ONCE), 0);
  EXPECT_EQ(result.calls, 3);
  EXPECT_EQ(event_del(&ev), 0);
  EXPECT_EQ(event_base_dispatch(base), 1);

  set(link.reader, EV_READ | EV_PERSIST);
  event_add(&ev, &at_once);
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(result.calls, 4);
  EXPECT_EQ(result.revents, EV_TIMEOUT);
}

TEST_F(emulation, adding_again_replaces_the_timeout) {
  set(link.reader, EV_READ);
  event_add(&ev, &at_once);
  event_add(&ev, &far);
  EXPECT_TRUE(sleeps(loop));
  event_add(&ev, nullptr);
  EXPECT_EQ(waiting_for(), EV_READ);
  EXPECT_EQ(result.calls, 0);
}

TEST_F(emulation, a_timer_may_add_itself_again) {
  evtimer_set(&ev, on_event, &result);
  event_base_set(base, &ev);
  result.action = [&] {
    if (result.calls < 3) evtimer_add(&ev, &at_once);
  };
  evtimer_add(&ev, &at_once);
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(take_trail(), "-1 -1 -1");
}

TEST_F(emulation, a_signal_event_stays_even_without_persist) {
  set(SIGUSR1, EV_SIGNAL);
  signal_add(&ev, nullptr);
  raise(SIGUSR1);
  EXPECT_EQ(step(loop), std::to_string(SIGUSR1));
  EXPECT_EQ(result.revents, EV_SIGNAL);
  EXPECT_TRUE(signal_pending(&ev, nullptr));
}

TEST_F(emulation, active_queues_the_callback_and_del_withdraws_it) {
  set(link.reader, EV_READ);
  for (const int what : {EV_READ | EV_WRITE, int{EV_TIMEOUT}}) {
    event_active(&ev, what, 3);
    step(loop);
    EXPECT_EQ(result.revents, what);
  }
  event_active(&ev, EV_READ, 1);
  event_del(&ev);
  step(loop);
  EXPECT_EQ(result.calls, 2);
}

TEST_F(emulation, a_due_timeout_never_outlives_its_event_unlike_libev) {
  set(link.reader, EV_READ);
  event_active(&ev, EV_TIMEOUT, 1);
  event_del(&ev);
  EXPECT_EQ(step(loop), "");
  event_active(&ev, EV_READ | EV_TIMEOUT, 1);
  step(loop);
  EXPECT_EQ(result.calls, 1);
  EXPECT_EQ(result.revents, EV_READ | EV_TIMEOUT);
}

TEST_F(emulation, pending_reports_the_deadline_unlike_libev) {
  set(-1, 0);
  timeval delay{100, 500000}, deadline{};
  event_add(&ev, &delay);
  EXPECT_EQ(evtimer_pending(&ev, &deadline), EV_TIMEOUT);
  EXPECT_NEAR(deadline.tv_sec + deadline.tv_usec * 1e-6, ev_now(loop) + 100.5, 1e-4);
}

TEST_F(emulation, misuse_is_refused_by_the_result_unlike_libev) {
  set(-1, EV_READ);
  EXPECT_EQ(event_add(&ev, &far), -1);
  set(-1, EV_SIGNAL);
  EXPECT_EQ(event_add(&ev, nullptr), -1);
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(result.calls, 0);

  set(link.reader, EV_READ);
  event_add(&ev, nullptr);
  EXPECT_EQ(event_base_set(nullptr, &ev), -1);
  EXPECT_EQ(event_base_dispatch(nullptr), -1);
  EXPECT_EQ(event_base_loopexit(nullptr, nullptr), -1);
  EXPECT_EQ(event_base_once(nullptr, -1, 0, on_event, &result, &far), -1);
}

TEST_F(emulation, once_reports_its_descriptor_or_its_timeout) {
  EXPECT_EQ(event_base_once(base, link.writer, EV_WRITE, on_event, &result, &far), 0);
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(result.revents, EV_WRITE);
  event_base_once(base, -1, EV_TIMEOUT, on_event, &result, &at_once);
  EXPECT_EQ(event_base_dispatch(base), 1);
  EXPECT_EQ(result.revents, EV_TIMEOUT);
  EXPECT_EQ(take_trail(), std::to_string(link.writer) + " -1");
}

TEST_F(emulation, loopexit_ends_a_run_that_has_events_left) {
  set(link.reader, EV_READ);
  event_add(&ev, nullptr);
  timeval soon{0, 1000};
  for (timeval* delay : {&soon, static_cast<timeval*>(nullptr)}) {
    EXPECT_EQ(event_base_loopexit(base, delay), 0);
    EXPECT_EQ(event_base_dispatch(base), 0);
  }
}

TEST_F(emulation, init_gives_the_default_loop_first_and_makes_a_base_current) {
  EXPECT_TRUE(run_in_child([&] {
    void* first = event_init();
    EXPECT_EQ(first, EV_DEFAULT_UC);
    event_base_free(static_cast<event_base*>(first));
    EXPECT_EQ(first, EV_DEFAULT_UC);

    void* second = event_init();
    event_base* spare = event_base_new();
    EXPECT_TRUE(second != first && spare != nullptr && spare != second);
    event_base_free(spare);
    event_set(&ev, link.reader, EV_READ, on_event, &result);
    EXPECT_EQ(ev.ev_base, second);

    event_add(&ev, nullptr);
    event_once(link.writer, EV_WRITE, on_event, &result, nullptr);
    EXPECT_EQ(event_loop(EVLOOP_ONCE), 0);
    event_loopexit(nullptr);
    EXPECT_EQ(event_dispatch(), 0);
    EXPECT_EQ(result.calls, 1);
  }));
}

}  // namespace
}  // namespace evloom::test
