// The evx_ calls that look inside a loop and replace its clock.
#include <evx.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "support/support.hpp"

namespace evloom::test {
namespace {

template <class Watcher>
void ignore(struct ev_loop*, Watcher*, int) {}

// Appends the letter in the watcher's `data` to the string in the loop's.
template <class Watcher>
void sign(struct ev_loop* loop, Watcher* watcher, int) {
  *static_cast<std::string*>(ev_userdata(loop)) += *static_cast<const char*>(watcher->data);
}

void* letter(int index) { return const_cast<char*>(&"abcdefghijklmnop"[index]); }

std::vector<evx_watcher_info> walk(struct ev_loop* loop) {
  std::vector<evx_watcher_info> found;
  evx_walk(
      loop,
      [](void* context, const evx_watcher_info* info) {
        static_cast<std::vector<evx_watcher_info>*>(context)->push_back(*info);
      },
      &found);
  return found;
}

evx_counters counters_of(struct ev_loop* loop) {
  evx_counters counters{};
  counters.size = sizeof counters;
  evx_read_counters(loop, &counters);
  return counters;
}

template <class Function>
auto as_callback(Function* function) {
  return reinterpret_cast<void (*)()>(function);
}

TEST(walk, visits_each_of_the_programs_watchers_once_and_none_of_the_loops) {
  const channel pipe = make_pipe();
  const scratch_folder folder;
  ev_io io;
  ev_timer timer;
  ev_periodic periodic;
  ev_signal signal;
  ev_child child;
  ev_stat stat;
  ev_idle idle;
  ev_prepare prepare;
  ev_check check;
  ev_embed embed;
  ev_fork fork;
  ev_cleanup cleanup;
  ev_async async;
  struct ev_loop* inner = ev_loop_new(EVBACKEND_EPOLL);
  test_loop loop;
  EXPECT_TRUE(walk(loop).empty());

  ev_io_init(&io, ignore<ev_io>, pipe.reader, EV_READ);
  ev_timer_init(&timer, ignore<ev_timer>, 100, 0);
  ev_periodic_init(&periodic, ignore<ev_periodic>, 0, 3600, nullptr);
  ev_signal_init(&signal, ignore<ev_signal>, SIGUSR1);
  ev_child_init(&child, ignore<ev_child>, 0, 0);
  ev_stat_init(&stat, ignore<ev_stat>, folder.path().c_str(), 1);
  ev_idle_init(&idle, ignore<ev_idle>);
  ev_prepare_init(&prepare, ignore<ev_prepare>);
  ev_check_init(&check, ignore<ev_check>);
  ev_embed_init(&embed, ignore<ev_embed>, inner);
  ev_fork_init(&fork, ignore<ev_fork>);
  ev_cleanup_init(&cleanup, ignore<ev_cleanup>);
  ev_async_init(&async, ignore<ev_async>);

  std::multimap<int, void*> expected;
  std::vector<std::function<void()>> stops;
  const auto add = [&](int type, auto& watcher, auto start, auto stop) {
    start(loop, &watcher);
    expected.emplace(type, &watcher);
    stops.emplace_back([&loop, &watcher, stop] { stop(loop, &watcher); });
  };
  add(EV_IO, io, ev_io_start, ev_io_stop);
  add(EV_TIMER, timer, ev_timer_start, ev_timer_stop);
  add(EV_PERIODIC, periodic, ev_periodic_start, ev_periodic_stop);
  add(EV_SIGNAL, signal, ev_signal_start, ev_signal_stop);
  add(EV_CHILD, child, ev_child_start, ev_child_stop);
  add(EV_STAT, stat, ev_stat_start, ev_stat_stop);
  add(EV_IDLE, idle, ev_idle_start, ev_idle_stop);
  add(EV_PREPARE, prepare, ev_prepare_start, ev_prepare_stop);
  add(EV_CHECK, check, ev_check_start, ev_check_stop);
  add(EV_EMBED, embed, ev_embed_start, ev_embed_stop);
  add(EV_FORK, fork, ev_fork_start, ev_fork_stop);
  add(EV_CLEANUP, cleanup, ev_cleanup_start, ev_cleanup_stop);
  add(EV_ASYNC, async, ev_async_start, ev_async_stop);
  ev_run(loop, EVRUN_NOWAIT);

  std::multimap<int, void*> found;
  for (const evx_watcher_info& info : walk(loop)) {
    found.emplace(info.type, info.watcher);
    EXPECT_EQ(info.callback, as_callback(static_cast<ev_watcher*>(info.watcher)->cb));
  }
  EXPECT_EQ(found, expected);
  for (const auto& stop : stops) stop();
  EXPECT_TRUE(walk(loop).empty());
  ev_loop_destroy(inner);
}

void on_once(int, void*) {}

TEST(walk, shows_the_function_given_to_ev_once) {
  test_loop loop;
  ev_once(loop, -1, 0, 100, on_once, nullptr);
  const std::vector<evx_watcher_info> found = walk(loop);
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].type, EV_TIMER);
  EXPECT_EQ(found[0].callback, as_callback(on_once));
}

// Moves only when the loop would sleep, or when a test moves it.
struct stepped_clock {
  static stepped_clock& of(void* context) { return *static_cast<stepped_clock*>(context); }

  ev_tstamp now = 1000;
  std::vector<int> attempts;
  int refusals = 0;
  evx_clock calls = {
      sizeof(evx_clock), [](void* context) { return of(context).now; },
      [](void* context) { return of(context).now + 1e9; },
      [](void* context, struct ev_loop*, ev_tstamp deadline, int attempt) -> ev_tstamp {
        stepped_clock& self = of(context);
        self.attempts.push_back(attempt);
        if (deadline < 0) return patience;
        if (attempt < self.refusals) return 0.001;
        self.now = std::max(self.now, deadline);
        return 0;
      }};
};

TEST(clock, runs_timers_and_periodics_without_sleeping) {
  stepped_clock clock;
  std::string order;
  ev_timer timers[2];
  ev_periodic periodic;
  test_loop loop;
  ev_set_userdata(loop, &order);
  evx_set_clock(loop, &clock.calls, &clock);
  EXPECT_EQ(evx_monotonic_time(loop), 1000);
  EXPECT_EQ(ev_now(loop), 1e9 + 1000);

  for (int i = 0; i < 2; ++i) {
    ev_timer_init(&timers[i], sign<ev_timer>, 3600 + i * 7200, 0);
    timers[i].data = letter(i * 2);
    ev_timer_start(loop, &timers[i]);
  }
  ev_periodic_init(&periodic, sign<ev_periodic>, ev_now(loop) + 7200, 0, nullptr);
  periodic.data = letter(1);
  ev_periodic_start(loop, &periodic);
  ev_run(loop, 0);
  EXPECT_EQ(order, "abc");
  EXPECT_NEAR(clock.now, 1000 + 10800, 0.01);
}

TEST(clock, is_asked_again_after_each_real_wait_and_not_while_io_is_ready) {
  stepped_clock clock;
  clock.refusals = 2;
  const channel pipe = make_pipe();
  ev_timer timer;
  ev_io io;
  test_loop loop;
  evx_set_clock(loop, &clock.calls, &clock);
  ev_timer_init(&timer, ignore<ev_timer>, 60, 0);
  ev_timer_start(loop, &timer);
  ev_io_init(&io, ignore<ev_io>, pipe.reader, EV_READ);
  ev_io_start(loop, &io);

  pipe.put();
  ev_run(loop, EVRUN_ONCE);
  EXPECT_TRUE(clock.attempts.empty());
  pipe.drain();
  ev_run(loop, EVRUN_ONCE);
  EXPECT_EQ(clock.attempts, (std::vector{0, 1, 2}));
  EXPECT_FALSE(ev_is_active(&timer));
}

TEST(clock, timers_keep_their_remaining_time_across_a_change) {
  stepped_clock clock;
  ev_timer timer;
  test_loop loop;
  ev_timer_init(&timer, ignore<ev_timer>, 500, 0);
  ev_timer_start(loop, &timer);
  evx_set_clock(loop, &clock.calls, &clock);
  EXPECT_NEAR(ev_timer_remaining(loop, &timer), 500, patience);
  clock.now += 200;
  ev_now_update(loop);
  evx_set_clock(loop, nullptr, nullptr);
  EXPECT_NEAR(ev_timer_remaining(loop, &timer), 300, patience);
  EXPECT_NEAR(ev_now(loop), ev_time(), patience);
}

TEST(clock, for_the_process_covers_ev_time_ev_sleep_and_new_loops) {
  EXPECT_TRUE(run_in_child([] {
    stepped_clock clock;
    evx_set_clock(nullptr, &clock.calls, &clock);
    ev_sleep(3600);
    EXPECT_NEAR(ev_time(), 1e9 + 4600, 0.01);
    const test_loop loop;
    EXPECT_EQ(ev_now(loop), ev_time());
  }));
}

TEST(counters, count_work_and_lag) {
  stepped_clock clock;
  ev_timer timer;
  test_loop loop;
  evx_set_clock(loop, &clock.calls, &clock);
  ev_timer_init(&timer, ignore<ev_timer>, 10, 10);
  ev_timer_start(loop, &timer);
  for (const double step : {13, 8}) {
    clock.now += step;
    ev_run(loop, EVRUN_NOWAIT);
  }
  const evx_counters counters = counters_of(loop);
  EXPECT_EQ(counters.references, 1);
  EXPECT_EQ(counters.iterations, 2U);
  EXPECT_EQ(counters.callbacks, 2U);
  EXPECT_EQ(counters.errors, 0U);
  EXPECT_NEAR(counters.lag, 1, 0.001);
  EXPECT_NEAR(counters.worst_lag, 3, 0.001);
}

TEST(counters, add_up_waits_and_respect_the_callers_size) {
  test_loop loop;
  run_for(loop, 0.2);
  EXPECT_GT(counters_of(loop).waited, 0);

  evx_counters older{};
  older.size = offsetof(evx_counters, callbacks);
  older.callbacks = 77;
  evx_read_counters(loop, &older);
  EXPECT_GT(older.iterations, 0U);
  EXPECT_EQ(older.callbacks, 77U);
}

struct witness {
  static witness& of(void* context) { return *static_cast<witness*>(context); }

  std::string log;
  std::vector<evx_watcher_info> seen;
  evx_observer calls = {sizeof(evx_observer),
                        [](void* context, struct ev_loop*, int may_block) {
                          of(context).log += may_block ? "W" : "P";
                        },
                        [](void* context, struct ev_loop*) { of(context).log += '.'; },
                        [](void* context, struct ev_loop*, const evx_watcher_info* info, int) {
                          of(context).log += '(';
                          of(context).seen.push_back(*info);
                        },
                        [](void* context, struct ev_loop*) { of(context).log += ')'; },
                        [](void* context, struct ev_loop*) { of(context).log += " destroyed"; },
                        [](void* context, struct ev_loop*) { of(context).log += " replaced"; }};
};

void run_nested(struct ev_loop* loop, ev_timer*, int) { ev_run(loop, EVRUN_NOWAIT); }

TEST(observer, brackets_waits_and_callbacks_and_hears_of_the_end) {
  stepped_clock clock;
  witness observer;
  ev_timer timer;
  ev_cleanup cleanup;
  test_loop loop;
  evx_set_clock(loop, &clock.calls, &clock);
  evx_set_observer(loop, &observer.calls, &observer);
  ev_timer_init(&timer, run_nested, 1, 0);
  ev_timer_start(loop, &timer);
  ev_cleanup_init(&cleanup, ignore<ev_cleanup>);
  ev_cleanup_start(loop, &cleanup);
  ev_run(loop, 0);
  loop.destroy();

  EXPECT_EQ(observer.log, "W.(P.)() destroyed");
  ASSERT_EQ(observer.seen.size(), 2U);
  EXPECT_EQ(observer.seen[0].type, EV_TIMER);
  EXPECT_EQ(observer.seen[0].watcher, &timer);
  EXPECT_EQ(observer.seen[0].callback, as_callback(run_nested));
}

TEST(observer, is_never_given_a_wrong_type_or_the_loops_own_watchers) {
  witness observer;
  ev_async async;
  ev_idle fed;
  test_loop loop;
  evx_set_observer(loop, &observer.calls, &observer);
  ev_idle_init(&fed, ignore<ev_idle>);
  ev_feed_event(loop, &fed, EV_STAT);
  ev_async_init(&async, ignore<ev_async>);
  ev_async_start(loop, &async);
  ev_async_send(loop, &async);
  ev_run(loop, EVRUN_NOWAIT);

  ASSERT_EQ(observer.seen.size(), 2U);
  EXPECT_EQ(observer.seen[0].type, 0);
  EXPECT_EQ(observer.seen[1].type, EV_ASYNC);
}

TEST(observer, may_have_gaps_and_is_told_when_it_is_replaced) {
  witness observer;
  evx_observer empty{};
  empty.size = sizeof empty;
  test_loop loop;
  evx_set_observer(loop, &observer.calls, &observer);
  evx_set_observer(loop, &empty, nullptr);
  run_for(loop, 0.001);
  loop.destroy();
  EXPECT_EQ(observer.log, " replaced");
}

TEST(creation_hooks, have_the_last_word_and_see_each_loop) {
  EXPECT_TRUE(run_in_child([] {
    std::vector<struct ev_loop*> created;
    const evx_creation_hooks hooks = {
        sizeof hooks,
        [](void*, unsigned flags) -> unsigned {
          return (flags & ~EVBACKEND_MASK) | EVBACKEND_POLL;
        },
        [](void* context, struct ev_loop* loop) {
          static_cast<std::vector<struct ev_loop*>*>(context)->push_back(loop);
        }};
    evx_set_creation_hooks(&hooks, &created);
    struct ev_loop* own = ev_loop_new(EVFLAG_NOENV | unsigned{EVBACKEND_SELECT});
    EXPECT_EQ(ev_backend(own), EVBACKEND_POLL);
    struct ev_loop* standard = ev_default_loop(0);
    EXPECT_EQ(ev_default_loop(0), standard);
    EXPECT_EQ(created, (std::vector{own, standard}));
    ev_loop_destroy(own);
  }));
}

// a: a higher priority; b: check; c to e: timers, earliest first; f to m: descriptors.
std::string shuffled_order(uint64_t seed) {
  std::string order;
  std::vector<channel> pipes;
  ev_io readers[9];
  ev_timer timers[3];
  ev_check check;
  test_loop loop;
  ev_set_userdata(loop, &order);
  evx_shuffle(loop, seed);
  for (int i = 0; i < 9; ++i) {
    pipes.push_back(make_pipe());
    pipes.back().put();
    ev_io_init(&readers[i], sign<ev_io>, pipes.back().reader, EV_READ);
    readers[i].data = letter(i == 8 ? 0 : 5 + i);
    ev_set_priority(&readers[i], i == 8 ? 1 : 0);
    ev_io_start(loop, &readers[i]);
  }
  for (int i = 0; i < 3; ++i) {
    ev_timer_init(&timers[i], sign<ev_timer>, i - 5, 0);
    timers[i].data = letter(2 + i);
    ev_timer_start(loop, &timers[i]);
  }
  ev_check_init(&check, sign<ev_check>);
  check.data = letter(1);
  ev_check_start(loop, &check);
  ev_run(loop, EVRUN_NOWAIT);
  return order;
}

TEST(shuffle, varies_only_what_the_manual_leaves_open) {
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    std::string order = shuffled_order(seed);
    orders.insert(order);
    EXPECT_EQ(order, shuffled_order(seed));
    EXPECT_EQ(order.substr(0, 2), "ab");
    EXPECT_LT(order.find('c'), order.find('d'));
    EXPECT_LT(order.find('d'), order.find('e'));
    std::sort(order.begin(), order.end());
    EXPECT_EQ(order, "abcdefghijklm");
  }
  EXPECT_GT(orders.size(), 40U);
}

}  // namespace
}  // namespace evloom::test
