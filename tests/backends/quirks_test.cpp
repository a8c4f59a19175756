// What the other kernels' sources do and their manuals leave out. The models' comments name each.
#include <sys/stat.h>

#include <deque>

#include "backends/model/kernel.hpp"
#include "backends/watching.hpp"

namespace evloom::test {
namespace {

constexpr int daemon_numbers_end = 16;

// A daemon closes everything, and opens pipes on the numbers that were the loop's.
void expect_new_pipes_are_left_alone(unsigned backend, bool carry_on) {
  for (int fd = STDERR_FILENO + 1; fd < daemon_numbers_end; ++fd) close(fd);
  test_loop loop(backend);
  ev_async bell;
  ev_async_init(&bell, [](struct ev_loop*, ev_async* self, int) { self->data = self; });
  bell.data = nullptr;
  ev_async_start(loop, &bell);
  ev_run(loop, EVRUN_NOWAIT);
  for (int fd = STDERR_FILENO + 1; fd < daemon_numbers_end; ++fd) close(fd);

  const channel pipes[] = {make_pipe(), make_pipe(), make_pipe()};
  for (const channel& each : pipes) each.put();
  if (carry_on) {
    ev_loop_fork(loop);
    ev_run(loop, EVRUN_NOWAIT);
    for (const channel& each : pipes)
      EXPECT_EQ(probe(loop, each.reader, EV_READ).after(EVRUN_NOWAIT), EV_READ);
    ev_async_send(loop, &bell);
    EXPECT_TRUE(run_until(loop, [&] { return bell.data != nullptr; }));
  }
  ev_async_stop(loop, &bell);
  loop.destroy();
  for (const channel& each : pipes) {
    each.put();
    EXPECT_EQ(each.drain(), 2U);
  }
}

TEST(kqueue_quirks, a_daemons_pipes_do_not_pass_for_the_loops_descriptors) {
  for (const bool carry_on : {false, true})
    EXPECT_TRUE(run_in_child([&] { expect_new_pipes_are_left_alone(EVBACKEND_KQUEUE, carry_on); }));
}

TEST(kqueue_quirks, the_end_of_a_named_fifo_is_seen_even_without_its_name) {
  const test_loop loop(EVBACKEND_KQUEUE);
  const scratch_folder folder;
  const std::string path = folder / "fifo";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  channel ends{descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK)),
               descriptor(open(path.c_str(), O_WRONLY | O_NONBLOCK))};
  ASSERT_EQ(unlink(path.c_str()), 0);
  probe input(loop, ends.reader, EV_READ);
  EXPECT_EQ(input.after(EVRUN_NOWAIT), 0);
  ends.writer.close();
  EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
}

TEST(kqueue_quirks, an_unnamed_pipe_stays_in_the_queue) {
  const test_loop loop(EVBACKEND_KQUEUE);
  const channel ends = make_pipe();
  const probe input(loop, ends.reader, EV_READ);
  EXPECT_FALSE(wakes_an_outer_loop(loop, 0.05));
}

TEST(kqueue_quirks, a_pipe_stays_writable_after_its_reader_has_closed) {
  const test_loop loop(EVBACKEND_KQUEUE);
  channel ends = make_pipe();
  const channel other = make_socket_pair();
  ends.fill();
  probe output(loop, ends.writer, EV_WRITE);
  probe bystander(loop, other.writer, EV_WRITE);
  EXPECT_EQ(output.after(EVRUN_NOWAIT), 0);
  ends.reader.close();
  for (int round = 0; round < 3; ++round) {
    bystander.take();
    EXPECT_EQ(output.after(EVRUN_NOWAIT), EV_WRITE);
    EXPECT_EQ(bystander.take(), EV_WRITE);
  }
}

TEST(kqueue_quirks, a_terminal_works_while_there_can_be_no_queue) {
  EXPECT_TRUE(run_in_child([] {
    const terminal device;
    const test_loop earlier(EVBACKEND_KQUEUE);
    probe typed(earlier, device.line, EV_WRITE);
    model::control.refuse_queues = true;
    ev_loop_fork(earlier);
    EXPECT_EQ(typed.after(EVRUN_NOWAIT), EV_WRITE);
    struct ev_loop* later =
        ev_loop_new(EVFLAG_NOENV | (ev_recommended_backends() & ~EVBACKEND_PORT));
    EXPECT_EQ(ev_backend(later), EVBACKEND_SELECT);
    ev_loop_destroy(later);
  }));
}

TEST(port_quirks, a_loop_made_while_the_standard_numbers_are_free_works) {
  const channel ends = make_socket_pair();
  EXPECT_TRUE(run_in_child([&] {
    const descriptor streams[] = {descriptor(dup(0)), descriptor(dup(1)), descriptor(dup(2))};
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) close(fd);
    const test_loop loop(EVBACKEND_PORT);
    int taken = 0;
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
      taken += fcntl(fd, F_GETFD) >= 0;
      dup2(streams[fd], fd);
    }
    EXPECT_EQ(taken, 0);
    EXPECT_EQ(probe(loop, ends.writer, EV_WRITE).after(EVRUN_NOWAIT), EV_WRITE);
  }));
}

TEST(port_quirks, an_embedded_loop_is_run_while_a_descriptor_stays_ready) {
  const test_loop outer(EVBACKEND_PORT);
  const test_loop inner(EVBACKEND_PORT);
  ev_embed embed;
  ev_embed_init(&embed, nullptr, inner);
  ev_embed_start(outer, &embed);
  ev_run(outer, EVRUN_NOWAIT);
  const channel ends = make_socket_pair();
  probe output(inner, ends.writer, EV_WRITE);
  for (int round = 0; round < 4; ++round) {
    ev_run(outer, EVRUN_NOWAIT);
    EXPECT_EQ(output.take(), EV_WRITE) << "round " << round;
  }
  ev_embed_stop(outer, &embed);
}

// Linux's epoll stands for the outer loop, which began to wait before the association.
void expect_outer_loop_to_wake(size_t port_limit) {
  const test_loop loop(EVBACKEND_PORT);
  model::control.port_limit = port_limit;
  const descriptor outer(epoll_create1(0));
  epoll_event event{EPOLLIN, {}};
  ASSERT_EQ(epoll_ctl(outer, EPOLL_CTL_ADD, evx_backend_fd(loop), &event), 0);
  const auto wakes = [&] { return evx_next_timeout(loop) == 0 || epoll_wait(outer, &event, 1, 0); };
  const channel ends = make_socket_pair();
  probe input(loop, ends.reader, EV_READ);
  ends.put();
  EXPECT_TRUE(wakes());
  EXPECT_TRUE(wakes());
  EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
  ends.drain();
  EXPECT_FALSE(wakes());
}

TEST(port_quirks, a_foreign_loop_is_woken_even_by_a_full_port) {
  for (const size_t port_limit : {1, 100})
    EXPECT_TRUE(run_in_child([&] { expect_outer_loop_to_wake(port_limit); }));
}

TEST(port_quirks, only_watched_descriptors_count_against_the_limit) {
  EXPECT_TRUE(run_in_child([] {
    const test_loop loop(EVBACKEND_PORT);
    model::control.port_limit = 1;
    std::deque<channel> kept_open;
    probe watcher(loop, kept_open.emplace_back(make_socket_pair()).writer, EV_WRITE);
    for (int round = 0; round < 8; ++round) {
      // Half of them never have an event.
      const int events = round % 2 ? EV_WRITE : EV_READ;
      watcher.watch(kept_open.emplace_back(make_socket_pair()).writer, events);
      EXPECT_EQ(watcher.after(EVRUN_NOWAIT), events & EV_WRITE) << "round " << round;
    }
    EXPECT_EQ(probe(loop, kept_open[0].writer, EV_WRITE).after(EVRUN_NOWAIT), failed);
    EXPECT_EQ(watcher.take(), EV_WRITE);
  }));
}

}  // namespace
}  // namespace evloom::test
