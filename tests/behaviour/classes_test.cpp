// ev++.h.
#include <ev++.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <type_traits>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

static_assert(sizeof(ev::io) == sizeof(ev_io) + sizeof(void*));
static_assert(sizeof(ev::embed) == sizeof(ev_embed) + sizeof(void*));
static_assert(!std::is_copy_constructible_v<ev::timer> && !std::is_copy_assignable_v<ev::timer>);
static_assert(!std::is_copy_constructible_v<ev::dynamic_loop>);

template <class Watcher>
void note_data(Watcher& watcher, int) {
  note(static_cast<const char*>(watcher.data));
}

template <class Watcher>
void name(Watcher& watcher, const char* text) {
  watcher.template set<note_data<Watcher>>(const_cast<char*>(text));
}

struct receiver {
  void with_arguments(ev::idle&, int revents) { note("method" + std::to_string(revents)); }
  void with_events(int revents) { note("events" + std::to_string(revents)); }
  void without_arguments() { note("plain"); }
  void operator()(ev::idle&, int) { note("functor"); }
  void operator()(int) { note("functor"); }
  static void function(int revents) { note("function" + std::to_string(revents)); }
  static void bare_function() { note("bare"); }
};

struct classes : ::testing::Test {
  classes() { take_trail(); }

  ev::dynamic_loop loop{backend() | ev::NOENV};
  const channel link = make_socket_pair();
};

TEST_F(classes, every_form_of_callback_binds_through_data) {
  receiver object;
  auto lambda = [](ev::idle& watcher, int) { note(watcher.is_active() ? "active" : "lambda"); };
  ev::idle idle(loop);
  idle.set<receiver, &receiver::with_arguments>(&object);
  EXPECT_EQ(idle.data, &object);
  idle(ev::WRITE);
  idle();
  idle.set<receiver, &receiver::without_arguments>(&object);
  idle();
  idle.set(&object);
  idle();
  idle.set(&lambda);
  idle();
  name(idle, "function");
  idle.feed_event(ev::READ);
  EXPECT_TRUE(idle.is_pending());
  EXPECT_EQ(step(loop), "method2 method-1 plain functor lambda function");
}

TEST_F(classes, every_form_of_once_calls_back) {
  receiver object;
  const auto ran = [&] {
    loop.run();
    return take_trail();
  };
  loop.once(link.writer, ev::WRITE, -1, [](int, void*) { note("c"); });
  EXPECT_EQ(ran(), "c");
  loop.once<receiver, &receiver::with_events>(link.writer, ev::WRITE, -1, &object);
  EXPECT_EQ(ran(), "events2");
  loop.once<receiver, &receiver::without_arguments>(-1, 0, 0, &object);
  EXPECT_EQ(ran(), "plain");
  loop.once(-1, 0, 0, &object);
  EXPECT_EQ(ran(), "functor");
  loop.once<receiver::function>(-1, 0, 0);
  EXPECT_EQ(ran(), "function256");
  loop.once<receiver::bare_function>(-1, 0, 0);
  EXPECT_EQ(ran(), "bare");
}

TEST_F(classes, destruction_stops_a_watcher_and_withdraws_its_event) {
  {
    ev::timer active(loop), fed(loop);
    name(fed, "fed");
    active.start(distant);
    fed.feed_event(ev::TIMER);
  }
  EXPECT_EQ(ev_run(loop, ev::NOWAIT), 0);
  EXPECT_EQ(take_trail(), "");
}

TEST_F(classes, set_restarts_only_an_active_watcher) {
  ev::io io(loop);
  name(io, "io");
  io.set(link.reader, ev::WRITE);
  EXPECT_EQ(step(loop), "");
  io.start(link.reader, ev::READ);
  EXPECT_EQ(step(loop), "");
  io.set(ev::WRITE);
  EXPECT_EQ(step(loop), "io");
  link.put();
  io.set(link.writer, ev::READ);
  EXPECT_TRUE(io.is_active());
  EXPECT_EQ(step(loop), "");
}

TEST_F(classes, timers_and_periodics) {
  ev::timer timer(loop);
  ev::periodic periodic(loop);
  name(timer, "timer");
  name(periodic, "periodic");
  timer.start(distant, 50);
  timer.again();
  EXPECT_NEAR(timer.remaining(), 50, 1e-6);
  timer.set(overdue);
  periodic.start(1);
  EXPECT_EQ(step(loop), "periodic timer");
  periodic.set(0, 0, [](ev_periodic*, ev_tstamp now) noexcept { return now + distant; });
  periodic.again();
  EXPECT_EQ(ev_periodic_at(&periodic), loop.now() + distant);
}

TEST_F(classes, the_watchers_of_the_loops_own_phases) {
  ev::fork fork(loop);
  ev::prepare prepare(loop);
  ev::check check(loop);
  ev::async async(loop);
  ev::sig sig(loop);
  name(fork, "fork");
  name(prepare, "prepare");
  name(check, "check");
  name(async, "async");
  name(sig, "sig");
  fork.start();
  prepare.start();
  check.start();
  async.start();
  sig.start(SIGUSR2);
  sig.set(SIGUSR1);
  async.send();
  EXPECT_TRUE(async.async_pending());
  raise(SIGUSR1);
  loop.post_fork();
  EXPECT_EQ(step(loop), "fork prepare async sig check");
}

TEST_F(classes, stat_takes_any_string_and_updates) {
  const scratch_folder folder;
  std::string path = folder / "file";
  ev::stat stat(loop);
  stat.set(path.data());
  stat.start();
  EXPECT_EQ(stat.attr.st_nlink, 0U);
  append_to_file(path, "abc");
  stat.update();
  EXPECT_EQ(stat.attr.st_size, 3);
}

TEST_F(classes, embed_start_takes_the_inner_loop) {
  ev::dynamic_loop inner(embeddable_backend() | ev::NOENV);
  ev::io io(inner);
  name(io, "inner");
  io.start(link.reader, ev::READ);
  ev::embed embed(loop);
  name(embed, "embed");
  embed.start(inner);
  EXPECT_TRUE(embed.loop == loop);
  step(loop);
  link.put();
  EXPECT_EQ(step(loop), "embed");
  embed.sweep();
  EXPECT_EQ(take_trail(), "inner");
}

TEST_F(classes, watchers_belong_to_the_default_loop_unless_told_otherwise) {
  const test_loop owner = test_loop::make_default();
  EXPECT_TRUE(ev::default_loop().is_default());
  EXPECT_TRUE(ev::get_default_loop() == static_cast<struct ev_loop*>(owner));
  ev::child child;
  auto finish = [](ev::child& watcher, int) { watcher.loop.break_loop(ev::ALL); };
  child.set(&finish);
  child.start(spawn([] { _exit(9); }));
  child.loop.run();
  EXPECT_EQ(WEXITSTATUS(child.rstatus), 9);

  ev::idle moved;
  moved.set(loop);
  name(moved, "moved");
  moved.start();
  EXPECT_EQ(step(loop), "moved");
}

TEST_F(classes, loops_forward_to_the_c_functions) {
  EXPECT_THROW(ev::dynamic_loop(ev::DEVPOLL | ev::NOENV), ev::bad_loop);
  EXPECT_THROW(ev::default_loop(ev::DEVPOLL | ev::NOENV), ev::bad_loop);
  EXPECT_FALSE(loop.is_default());
  EXPECT_EQ(loop.backend(), ev_backend(loop));
  EXPECT_EQ(ev::now(loop), ev_now(loop));
  loop.ref();
  EXPECT_EQ(ev_run(loop, ev::NOWAIT), 1);
  loop.unref();
  loop.run();
  EXPECT_EQ(loop.iteration(), 2U);
  EXPECT_EQ(loop.depth(), 0U);

  ev::io io(loop);
  ev::sig sig(loop);
  io.start(link.reader, ev::READ);
  sig.start(SIGUSR1);
  loop.feed_fd_event(link.reader, ev::READ);
  loop.feed_signal_event(SIGUSR1);
  EXPECT_TRUE(io.is_pending() && sig.is_pending());
}

}  // namespace
}  // namespace evloom::test
