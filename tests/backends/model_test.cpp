// Where kqueue and event ports differ from Linux: first that the models show the difference, and
// then that the backends cope with it.
#include <fcntl.h>
#include <port.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "backends/model/kernel.hpp"
#include "backends/watching.hpp"

// It hides ev.h's EV_ERROR, so it comes last.
#include <sys/event.h>

namespace evloom::test {
namespace {

using model::control;

class with_model : public ::testing::Test {
 protected:
  ~with_model() override { control = {}; }

  channel ends = make_socket_pair();
};

class kqueue_model : public with_model {
 protected:
  int add(int fd, short filter, int room) {
    const struct kevent change { static_cast<uintptr_t>(fd), filter, EV_ADD, 0, 0, nullptr };
    return kevent(queue, &change, 1, events, room, &no_wait);
  }
  int look() { return kevent(queue, nullptr, 0, events, 4, &no_wait); }

  descriptor queue{kqueue()};
  struct kevent events[4] = {};
  timespec no_wait{};
};

TEST_F(kqueue_model, has_a_filter_for_each_direction_until_the_number_is_closed) {
  ends.put();
  EXPECT_EQ(add(ends.reader, EVFILT_READ, 4), 1);
  EXPECT_EQ(add(ends.reader, EVFILT_WRITE, 4), 2);
  const descriptor duplicate(dup(ends.reader));
  ends.reader.close();
  EXPECT_EQ(look(), 0);
}

TEST_F(kqueue_model, answers_a_refused_change_in_the_list_if_there_is_room) {
  ASSERT_EQ(add(ends.writer, EVFILT_WRITE, 0), 0);
  const terminal device;
  EXPECT_EQ(add(device.line, EVFILT_READ, 4), 1);
  EXPECT_EQ(events[0].flags, EV_ERROR);
  EXPECT_EQ(events[0].data, EINVAL);
  EXPECT_EQ(add(device.line, EVFILT_READ, 0), -1);
}

TEST_F(kqueue_model, is_not_inherited) {
  EXPECT_TRUE(run_in_child([&] { EXPECT_EQ(fcntl(queue, F_GETFD), -1); }));
}

TEST_F(kqueue_model, aborts_on_what_the_manual_forbids) {
  no_wait.tv_nsec = 1'000'000'000;
  EXPECT_DEATH(look(), "a timeout is within range");
}

class port_model : public with_model {
 protected:
  unsigned look() {
    port_event_t events[4];
    unsigned count = 1;
    timespec no_wait{};
    port_getn(port, events, 4, &count, &no_wait);
    return count;
  }

  descriptor port{port_create()};
};

TEST_F(port_model, gives_one_event_for_each_association_even_if_it_is_stale) {
  ends.put();
  ASSERT_EQ(port_associate(port, PORT_SOURCE_FD, ends.reader, POLLIN, nullptr), 0);
  ends.drain();
  EXPECT_EQ(look(), 1U);
  ends.put();
  EXPECT_EQ(look(), 0U);
}

TEST_F(port_model, aborts_if_a_child_takes_its_parents_events) {
  EXPECT_DEATH(look(), "a child leaves the port");
}

class on_kqueue : public with_model {
 protected:
  on_kqueue() { ev_run(loop, EVRUN_NOWAIT); }

  test_loop loop{EVBACKEND_KQUEUE};
};

TEST_F(on_kqueue, changes_travel_with_the_wait) {
  probe input(loop, ends.reader, EV_READ);
  probe output(loop, ends.writer, EV_READ | EV_WRITE);
  control.kevent_calls = 0;
  EXPECT_EQ(output.after(EVRUN_ONCE), EV_WRITE);
  EXPECT_EQ(control.kevent_calls, 1U);
}

TEST_F(on_kqueue, readers_and_writers_of_one_descriptor_run_in_the_order_of_their_starts) {
  std::vector<ev_io*> calls;
  ev_set_userdata(loop, &calls);
  const auto note = [](struct ev_loop* owner, ev_io* watcher, int) {
    static_cast<std::vector<ev_io*>*>(ev_userdata(owner))->push_back(watcher);
  };
  ends.put();
  ev_io watchers[3];
  for (ev_io& each : watchers) {
    ev_io_init(&each, note, ends.reader, &each == &watchers[1] ? EV_WRITE : EV_READ);
    ev_io_start(loop, &each);
  }
  ev_run(loop, EVRUN_NOWAIT);
  EXPECT_EQ(calls, (std::vector{&watchers[0], &watchers[1], &watchers[2]}));
  for (ev_io& each : watchers) ev_io_stop(loop, &each);
}

TEST_F(on_kqueue, an_interrupted_wait_has_applied_its_changes) {
  probe input(loop, ends.reader, EV_READ);
  control.interrupt_next_kevent = true;
  EXPECT_EQ(input.after(EVRUN_ONCE), 0);
  ends.put();
  EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
}

TEST_F(on_kqueue, a_refused_change_hides_no_other_event) {
  const terminal device;
  probe refused(loop, device.line, EV_WRITE);
  probe closed(loop, 200, EV_READ);
  probe output(loop, ends.writer, EV_WRITE);
  EXPECT_EQ(output.after(EVRUN_NOWAIT), EV_WRITE);
  EXPECT_EQ(refused.take(), EV_WRITE);
  EXPECT_EQ(closed.take(), failed);
  EXPECT_EQ(evx_last_errno(loop), EBADF);
}

TEST_F(on_kqueue, a_terminal_works_beside_sockets_and_lets_the_loop_sleep) {
  const terminal device;
  probe typed(loop, device.line, EV_READ);
  probe input(loop, ends.reader, EV_READ);
  const unsigned iterations = ev_iteration(loop);
  run_for(loop, 0.1);
  EXPECT_LT(ev_iteration(loop) - iterations, 5U);
  ends.put();
  EXPECT_EQ(input.after(EVRUN_ONCE), EV_READ);
  EXPECT_EQ(typed.take(), 0);
  ends.drain();
  device.type();
  EXPECT_EQ(typed.after(EVRUN_ONCE), EV_READ);
}

TEST_F(on_kqueue, a_terminal_reaches_an_outer_loop_which_otherwise_sleeps) {
  const terminal device;
  probe typed(loop, device.line, EV_READ);
  EXPECT_NE(evx_next_timeout(loop), 0);
  EXPECT_EQ(typed.after(EVRUN_NOWAIT), 0);
  device.type();
  do {
    ASSERT_TRUE(wakes_an_outer_loop(loop, patience));
  } while (typed.after(EVRUN_NOWAIT) != EV_READ);
  typed.stop();
  ev_run(loop, EVRUN_NOWAIT);
  EXPECT_FALSE(wakes_an_outer_loop(loop, 0.05));
}

TEST_F(on_kqueue, a_number_goes_back_to_the_queue_with_its_next_file) {
  const terminal device;
  probe watcher(loop, device.line, EV_READ);
  EXPECT_EQ(watcher.after(EVRUN_NOWAIT), 0);
  ASSERT_GE(dup2(ends.reader, device.line), 0);
  watcher.watch(device.line, EV_READ);
  EXPECT_FALSE(wakes_an_outer_loop(loop, 0.05));
  ends.put();
  EXPECT_EQ(watcher.after(EVRUN_NOWAIT), EV_READ);
}

TEST_F(on_kqueue, a_file_is_readable_at_its_end) {
  const scratch_folder folder;
  append_to_file(folder / "empty", "");
  const descriptor file(open((folder / "empty").c_str(), O_RDONLY));
  probe input(loop, file, EV_READ);
  EXPECT_TRUE(wakes_an_outer_loop(loop, patience));
  EXPECT_EQ(input.after(EVRUN_ONCE), EV_READ);
}

TEST_F(on_kqueue, a_pipe_without_a_reader_is_writable) {
  channel broken = make_pipe();
  broken.reader.close();
  EXPECT_EQ(probe(loop, broken.writer, EV_WRITE).after(EVRUN_NOWAIT), EV_WRITE);
}

TEST_F(on_kqueue, a_child_leaves_alone_the_queue_that_has_taken_the_number) {
  const int number = evx_backend_fd(loop);
  EXPECT_TRUE(run_in_child([&] {
    const descriptor own(kqueue());
    ASSERT_EQ(own, number);
    loop.destroy();
    EXPECT_EQ(kevent(own, nullptr, 0, nullptr, 0, nullptr), 0);
  }));
}

class on_ports : public with_model {
 protected:
  on_ports() { ev_run(loop, EVRUN_NOWAIT); }

  test_loop loop{EVBACKEND_PORT};
};

TEST_F(on_ports, events_that_come_with_an_error_are_delivered) {
  probe output(loop, ends.writer, EV_WRITE);
  for (const int error : {ETIME, EINTR, 0}) {
    control.port_getn_error = error;
    EXPECT_EQ(output.after(EVRUN_NOWAIT), EV_WRITE);
  }
}

TEST_F(on_ports, a_bare_interruption_repeats_no_event) {
  probe input(loop, ends.reader, EV_READ);
  ends.put();
  ASSERT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
  ends.drain();
  EXPECT_TRUE(run_in_child([&] {
    ASSERT_EQ(input.after(EVRUN_NOWAIT), 0);
    std::signal(SIGALRM, [](int) {});
    ualarm(10'000, 10'000);
    EXPECT_EQ(input.after(EVRUN_ONCE), 0);
    control.port_associate_calls = 0;
    EXPECT_EQ(input.after(EVRUN_NOWAIT), 0);
    EXPECT_EQ(control.port_associate_calls, 0U);
  }));
}

TEST_F(on_ports, a_stale_event_is_not_readiness) {
  probe input(loop, ends.reader, EV_READ);
  ends.put();
  evx_next_timeout(loop);
  ends.drain();
  EXPECT_EQ(input.after(EVRUN_NOWAIT), 0);
  ends.put();
  EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
}

TEST_F(on_ports, a_full_port_is_an_error_for_the_watcher) {
  control.port_limit = 0;
  EXPECT_EQ(probe(loop, ends.reader, EV_READ).after(EVRUN_NOWAIT), failed);
  EXPECT_EQ(evx_last_errno(loop), EAGAIN);
}

TEST_F(on_ports, more_events_than_one_call_returns_arrive_in_one_iteration) {
  std::deque<descriptor> duplicates;
  std::deque<probe> outputs;
  for (int count = 0; count < 300; ++count) {
    outputs.emplace_back(loop, duplicates.emplace_back(dup(ends.writer)), EV_WRITE);
  }
  for (int round = 0; round < 2; ++round) {
    ev_run(loop, EVRUN_NOWAIT);
    for (probe& output : outputs) ASSERT_EQ(output.take(), EV_WRITE);
  }
}

}  // namespace
}  // namespace evloom::test
