// The ring behind the io_uring backend. The linker's --wrap shows its calls, and makes them fail.
#include <fcntl.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "backends/watching.hpp"

namespace {

struct {
  int setup_error, mmap_error;
  int setups, calls;
  io_uring* ring;
  int ring_fd;
} kernel;

}  // namespace

extern "C" {
int __real_evloom_io_uring_setup(unsigned, io_uring_params*);
int __real_evloom_io_uring_queue_mmap(int, io_uring_params*, io_uring*);
int __real_evloom_io_uring_enter(unsigned, unsigned, unsigned, unsigned, sigset_t*);
int __real_epoll_wait(int, epoll_event*, int, int);

int __wrap_evloom_io_uring_setup(unsigned entries, io_uring_params* parameters) {
  ++kernel.setups;
  if (kernel.setup_error) return -kernel.setup_error;
  // An older kernel must get as far as the mapping that is to fail.
  if (kernel.mmap_error) parameters->flags = 0;
  return __real_evloom_io_uring_setup(entries, parameters);
}

int __wrap_evloom_io_uring_queue_mmap(int fd, io_uring_params* parameters, io_uring* ring) {
  kernel.ring = ring;
  kernel.ring_fd = fd;
  if (kernel.mmap_error) return -kernel.mmap_error;
  return __real_evloom_io_uring_queue_mmap(fd, parameters, ring);
}

int __wrap_evloom_io_uring_enter(unsigned fd, unsigned count, unsigned least, unsigned flags,
                                 sigset_t* mask) {
  ++kernel.calls;
  return __real_evloom_io_uring_enter(fd, count, least, flags, mask);
}

int __wrap_epoll_wait(int fd, epoll_event* events, int room, int timeout) {
  ++kernel.calls;
  return __real_epoll_wait(fd, events, room, timeout);
}
}

namespace evloom::test {
namespace {

// True once empty polls have stopped making system calls.
bool settles(struct ev_loop* loop) {
  for (int polls = 0, free_polls = 0; polls < 10000; ++polls) {
    const int before = kernel.calls;
    ev_run(loop, EVRUN_NOWAIT);
    free_polls = kernel.calls == before ? free_polls + 1 : 0;
    if (free_polls == 100) return true;
  }
  return false;
}

int open_descriptors() {
  int count = 0;
  for (int fd = 0; fd < 256; ++fd) count += fcntl(fd, F_GETFD) >= 0;
  return count;
}

void refuse_system_call(unsigned number) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

struct resets_the_seam {
  resets_the_seam() { kernel = {}; }
  ~resets_the_seam() { kernel = {}; }
};

class ring : resets_the_seam, public ::testing::Test {
 protected:
  void SetUp() override {
    if (!kernel.ring) GTEST_SKIP() << "this kernel is older than Linux 6.1";
    ASSERT_TRUE(settles(loop));
  }

  void expect_the_next_poll_to_see_a_byte() {
    ends.put();
    EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
    EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
    ends.drain();
    EXPECT_EQ(input.after(EVRUN_NOWAIT), 0);
  }

  void expect_a_working_ring() {
    for (int round = 0; round < 3; ++round) {
      EXPECT_TRUE(settles(loop));
      expect_the_next_poll_to_see_a_byte();
    }
  }

  test_loop loop;
  channel ends = make_socket_pair();
  probe input{loop, ends.reader, EV_READ};
};

TEST_F(ring, empty_polls_are_free_and_miss_nothing) {
  expect_a_working_ring();
  EXPECT_EQ(kernel.setups, 1);
}

TEST_F(ring, readiness_that_passes_unseen_leaves_it_working) {
  for (int round = 0; round < 10; ++round) {
    ends.put();
    ends.put();
    ends.drain();
    EXPECT_TRUE(settles(loop));
  }
  EXPECT_EQ(input.take(), 0);
  expect_a_working_ring();
}

TEST_F(ring, a_busy_loop_does_not_enter_it) {
  ends.put();
  kernel.calls = 0;
  for (int polls = 0; polls < 100; ++polls) ASSERT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
  EXPECT_EQ(kernel.calls, 100);
}

TEST_F(ring, new_interest_is_seen_at_once) {
  probe output(loop, ends.writer, EV_WRITE);
  EXPECT_EQ(output.after(EVRUN_NOWAIT), EV_WRITE);
}

TEST_F(ring, a_closed_socket_is_really_closed) {
  input.stop();
  ends.reader.close();
  char byte = 0;
  EXPECT_EQ(read(ends.writer, &byte, 1), 0);
}

TEST_F(ring, a_child_gets_its_own_and_leaves_the_parents_alone) {
  EXPECT_TRUE(run_in_child([&] { expect_a_working_ring(); }));
  ASSERT_TRUE(settles(loop));
  EXPECT_TRUE(run_in_child([&] {
    input.stop();
    loop.destroy();
  }));
  expect_the_next_poll_to_see_a_byte();
  expect_a_working_ring();
  EXPECT_EQ(kernel.setups, 1);
}

TEST_F(ring, it_follows_a_new_epoll_set) {
  ev_loop_fork(loop);
  expect_a_working_ring();
  EXPECT_EQ(kernel.setups, 1);
}

TEST_F(ring, it_follows_the_loop_from_thread_to_thread) {
  const int descriptors = open_descriptors();
  for (int move = 0; move < 3; ++move) {
    std::thread([&] {
      expect_the_next_poll_to_see_a_byte();
      expect_a_working_ring();
      EXPECT_TRUE(settles(loop));
    }).join();
  }
  expect_the_next_poll_to_see_a_byte();
  expect_a_working_ring();
  EXPECT_EQ(open_descriptors(), descriptors);
}

// The backend never has more than two requests, so the overflow has to be brought about.
TEST_F(ring, an_overflowing_completion_queue_loses_nothing) {
  for (int count = 0; count < 50; ++count) {
    io_uring_sqe* request = io_uring_get_sqe(kernel.ring);
    io_uring_prep_nop(request);
    io_uring_sqe_set_data64(request, 0);
    *kernel.ring->sq.ktail = kernel.ring->sq.sqe_tail;
    ASSERT_EQ(__real_evloom_io_uring_enter(kernel.ring_fd, 1, 0, IORING_ENTER_GETEVENTS, {}), 1);
  }
  ASSERT_TRUE(io_uring_cq_has_overflow(kernel.ring));
  expect_the_next_poll_to_see_a_byte();
  expect_a_working_ring();
  EXPECT_EQ(kernel.setups, 1);
}

TEST_F(ring, a_program_may_take_over_its_number) {
  const channel other = make_pipe();
  const descriptor taken(dup2(other.writer, kernel.ring_fd));
  expect_a_working_ring();
  input.stop();
  loop.destroy();
  EXPECT_EQ(write(taken, "x", 1), 1);
  EXPECT_EQ(other.drain(), 1U);
}

TEST_F(ring, a_sandbox_that_comes_later_costs_only_the_ring) {
  for (const unsigned refused : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    EXPECT_TRUE(run_in_child([&] {
      refuse_system_call(refused);
      EXPECT_FALSE(settles(loop));
      expect_the_next_poll_to_see_a_byte();
      EXPECT_EQ(kernel.setups, 2);
    }));
  }
}

TEST_F(ring, it_comes_back_after_a_shortage) {
  EXPECT_TRUE(run_in_child([&] {
    kernel.setup_error = ENOMEM;
    EXPECT_FALSE(settles(loop));
    expect_the_next_poll_to_see_a_byte();
    kernel.setup_error = 0;
    expect_a_working_ring();
  }));
}

// In a child, no ring of an earlier test is still being dismantled.
TEST_F(ring, it_does_not_interrupt_the_programs_own_calls) {
  EXPECT_TRUE(run_in_child([&] {
    ASSERT_TRUE(settles(loop));
    std::thread writer([&] {
      ev_sleep(0.02);
      ends.put();
    });
    const descriptor own(epoll_create1(0));
    epoll_event event{};
    EXPECT_EQ(epoll_wait(own, &event, 1, 100), 0);
    writer.join();
  }));
}

TEST_F(ring, the_teardown_of_another_does_not_cut_a_wait_short) {
  test_loop().destroy();
  std::thread writer([&] {
    ev_sleep(0.3);
    ends.put();
  });
  EXPECT_EQ(input.after(EVRUN_ONCE), EV_READ);
  writer.join();
}

class no_ring : resets_the_seam, public ::testing::Test {};

TEST_F(no_ring, is_tried_unless_asked_for) {
  ev_loop_destroy(ev_loop_new(EVFLAG_NOENV));
  EXPECT_EQ(kernel.setups, 0);
}

TEST_F(no_ring, on_a_kernel_that_cannot_defer_work_leaves_the_backend_working) {
  kernel.setup_error = EINVAL;
  const test_loop loop;
  const channel ends = make_pipe();
  probe input(loop, ends.reader, EV_READ);
  EXPECT_FALSE(settles(loop));
  ends.put();
  EXPECT_EQ(input.after(EVRUN_NOWAIT), EV_READ);
  EXPECT_EQ(ev_backend(loop), EVBACKEND_IOURING);
  EXPECT_EQ(kernel.setups, 1);
}

TEST_F(no_ring, for_want_of_locked_memory_leaves_the_backend_working) {
  kernel.setup_error = ENOMEM;
  const test_loop loop;
  const channel ends = make_pipe();
  EXPECT_EQ(probe(loop, ends.writer, EV_WRITE).after(EVRUN_NOWAIT), EV_WRITE);
}

TEST_F(no_ring, for_any_other_reason_yields_to_the_next_backend) {
  const int descriptors = open_descriptors();
  for (const int error : {ENOSYS, EPERM, EMFILE, EACCES}) {
    kernel = {};
    (error == EACCES ? kernel.mmap_error : kernel.setup_error) = error;
    EXPECT_EQ(ev_loop_new(EVBACKEND_IOURING | EVFLAG_NOENV), nullptr);
    EXPECT_EQ(evx_last_errno(nullptr), error);
    struct ev_loop* loop = ev_loop_new(EVBACKEND_IOURING | EVBACKEND_EPOLL | EVFLAG_NOENV);
    ASSERT_NE(loop, nullptr);
    EXPECT_EQ(ev_backend(loop), EVBACKEND_EPOLL);
    ev_loop_destroy(loop);
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

}  // namespace
}  // namespace evloom::test
