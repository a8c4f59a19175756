#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

constexpr int both = EV_READ | EV_WRITE;

struct io : with_loop {
  // Enough iterations for any interest to have reached the kernel.
  void settle() {
    for (int i = 0; i < 3; ++i) step(loop);
  }

  channel pipe = make_pipe();
  channel link = make_socket_pair();
};

TEST_F(io, is_level_triggered) {
  io_watcher reader(loop, pipe.reader, EV_READ, {"read"});
  EXPECT_EQ(step(loop), "");
  pipe.put();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(step(loop), "read");
  pipe.drain();
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(reader.calls, 5);
}

TEST_F(io, writability_follows_the_buffer) {
  io_watcher writer(loop, link.writer, EV_WRITE, {"write"});
  EXPECT_EQ(step(loop), "write");
  link.fill();
  EXPECT_EQ(step(loop), "");
  link.drain();
  EXPECT_EQ(step(loop), "write");
}

TEST_F(io, readiness_ends_a_wait) {
  io_watcher reader(loop, pipe.reader, EV_READ);
  const pid_t child = spawn([&] {
    ev_sleep(moment);
    pipe.put();
  });
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(reader.calls, 1);
  EXPECT_EQ(wait_for(child), 0);
}

TEST_F(io, events_are_masked_per_watcher) {
  link.put();
  io_watcher reader(loop, link.reader, EV_READ), writer(loop, link.reader, EV_WRITE);
  io_watcher either(loop, link.reader, both), neither(loop, link.reader, EV_NONE);
  step(loop);
  EXPECT_EQ(reader.revents, EV_READ);
  EXPECT_EQ(writer.revents, EV_WRITE);
  EXPECT_EQ(either.revents, both);
  EXPECT_EQ(neither.calls, 0);
}

TEST_F(io, adding_write_to_read_keeps_the_order_of_starts) {
  io_watcher reader(loop, link.reader, EV_READ, {"read"});
  io_watcher writer(loop, link.reader, EV_WRITE, {"write"});
  writer.stop();
  settle();
  // Without a new ev_io_set, so that the registration for reading stays in force.
  writer.start();
  link.put();
  EXPECT_EQ(step(loop), "read write");
}

TEST_F(io, an_empty_mask_holds_a_reference_and_never_wakes) {
  io_watcher neither(loop, pipe.reader, EV_NONE);
  pipe.put();
  pipe.writer.close();
  EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 1);
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(neither.calls, 0);
}

TEST_F(io, a_stopped_watcher_lets_the_loop_sleep) {
  io_watcher reader(loop, link.reader, EV_READ), writer(loop, link.reader, EV_WRITE);
  link.put();
  link.drain();
  settle();
  writer.stop();
  // Removal may be lazy, and so cost one wake-up.
  step(loop);
  EXPECT_TRUE(sleeps(loop));
  link.put();
  step(loop);
  EXPECT_EQ(reader.calls, 1);
  EXPECT_EQ(writer.calls, 3);
}

TEST_F(io, starting_clears_the_new_file_bit) {
  io_watcher reader(loop, pipe.reader, EV_READ, stopped);
  EXPECT_EQ(reader.events, EV_READ | EV__IOFDSET);
  reader.start();
  EXPECT_EQ(reader.events, EV_READ);
  EXPECT_EQ(reader.fd, pipe.reader);
}

TEST_F(io, a_regular_file_is_always_ready) {
  const scratch_folder folder;
  const descriptor file(open((folder / "file").c_str(), O_RDWR | O_CREAT, 0600));
  io_watcher watcher(loop, file, both);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 3);
  EXPECT_EQ(watcher.revents, both);
  watcher.stop();
  step(loop);
  EXPECT_TRUE(sleeps(loop));
}

TEST_F(io, a_reused_number_works_after_set) {
  io_watcher reader(loop, pipe.reader, EV_READ, {"read"});
  settle();
  reader.stop();
  ASSERT_EQ(dup2(link.reader, pipe.reader), pipe.reader);
  ev_io_set(&reader, pipe.reader, EV_READ);
  reader.start();
  settle();
  EXPECT_EQ(reader.calls, 0);
  link.put();
  EXPECT_EQ(step(loop), "read");
}

TEST_F(io, a_socket_hang_up_is_read_and_write) {
  io_watcher watcher(loop, link.writer, both);
  link.fill();
  settle();
  EXPECT_EQ(watcher.calls, 0);
  link.reader.close();
  step(loop);
  EXPECT_EQ(watcher.revents, both);
  EXPECT_TRUE(ev_is_active(&watcher));
}

TEST_F(io, a_pipe_hang_up_is_readiness_at_either_end) {
  channel other = make_pipe();
  other.fill();
  io_watcher reader(loop, pipe.reader, EV_READ), writer(loop, other.writer, EV_WRITE);
  settle();
  pipe.writer.close();
  other.reader.close();
  step(loop);
  EXPECT_EQ(reader.revents, EV_READ);
  EXPECT_EQ(writer.revents, EV_WRITE);
}

using linux_io = io;

TEST_F(linux_io, a_pipe_hang_up_is_also_write_except_under_select) {
  io_watcher watcher(loop, pipe.reader, both);
  settle();
  pipe.writer.close();
  step(loop);
  EXPECT_EQ(watcher.revents, ev_backend(loop) == EVBACKEND_SELECT ? EV_READ : both);
}

TEST_F(io, a_tcp_connection_is_seen_at_both_ends) {
  const descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  const descriptor client(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener, name, size), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  ASSERT_EQ(getsockname(listener, name, &size), 0);
  io_watcher accepting(loop, listener, EV_READ);
  settle();
  EXPECT_EQ(accepting.calls, 0);
  fcntl(client, F_SETFL, O_NONBLOCK);
  ASSERT_TRUE(connect(client, name, size) == 0 || errno == EINPROGRESS);
  io_watcher connecting(loop, client, EV_WRITE);
  EXPECT_TRUE(run_until(loop, [&] { return accepting.calls > 0 && connecting.calls > 0; }));
}

TEST_F(io, fed_descriptor_events_are_masked_and_unknown_numbers_ignored) {
  io_watcher reader(loop, pipe.reader, EV_READ), writer(loop, pipe.reader, EV_WRITE);
  for (int fd : {-1, static_cast<int>(link.reader), 1 << 30}) ev_feed_fd_event(loop, fd, both);
  EXPECT_EQ(ev_pending_count(loop), 0U);
  ev_feed_fd_event(loop, pipe.reader, EV_READ);
  EXPECT_EQ(ev_pending_count(loop), 1U);
  ev_feed_fd_event(loop, pipe.reader, 0xffff);
  EXPECT_EQ(ev_pending_count(loop), 2U);
  ev_invoke_pending(loop);
  EXPECT_EQ(reader.revents, EV_READ);
  EXPECT_EQ(writer.revents, EV_WRITE);
}

TEST_F(io, closing_and_then_stopping_is_harmless) {
  io_watcher registered(loop, pipe.reader, EV_READ, {"registered"});
  settle();
  io_watcher fresh(loop, link.reader, EV_READ, {"fresh"});
  pipe.reader.close();
  link.reader.close();
  registered.stop();
  fresh.stop();
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(take_trail(), "");
}

TEST_F(io, stopping_and_closing_lets_the_peer_see_the_end) {
  io_watcher reader(loop, link.reader, EV_READ);
  settle();
  reader.stop();
  link.reader.close();
  char byte;
  EXPECT_EQ(read(link.writer, &byte, 1), 0);
}

TEST_F(io, numbers_above_1023_work) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < 2048) GTEST_SKIP() << "the limit on descriptors is too low";
  limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, 2048);
  setrlimit(RLIMIT_NOFILE, &limit);
  const descriptor high(fcntl(pipe.reader, F_DUPFD, 2000));
  io_watcher reader(loop, high, EV_READ, {"read"});
  settle();
  pipe.put();
  EXPECT_EQ(step(loop), "read");
}

TEST_F(io, modify_takes_effect_at_the_next_start) {
  io_watcher watcher(loop, link.reader, EV_READ, {"write"});
  settle();
  ev_io_modify(&watcher, EV_WRITE);
  EXPECT_EQ(step(loop), "");
  watcher.stop();
  watcher.start();
  EXPECT_EQ(step(loop), "write");
}

TEST_F(io, an_invalid_descriptor_stops_its_watcher_unlike_libev) {
  io_watcher good(loop, link.writer, EV_WRITE), bad(loop, pipe.reader, EV_READ);
  pipe.reader.close();
  EXPECT_TRUE(run_until(loop, [&] { return bad.calls > 0 && good.calls > 0; }));
  EXPECT_EQ(bad.revents, EV_ERROR | both);
  EXPECT_FALSE(ev_is_active(&bad));
  EXPECT_TRUE(ev_is_active(&good));
}

TEST_F(io, every_ready_descriptor_is_served) {
  std::deque<channel> pipes;
  std::deque<io_watcher> readers;
  size_t bytes = 0;
  for (int i = 0; i < 200; ++i) {
    const channel& added = pipes.emplace_back(make_pipe());
    readers.emplace_back(loop, added.reader, EV_READ).action = [&] { bytes += added.drain(); };
  }
  settle();
  for (const channel& each : pipes) each.put();
  EXPECT_TRUE(run_until(loop, [&] { return bytes == pipes.size(); }));
  for (const io_watcher& reader : readers) EXPECT_EQ(reader.calls, 1);
}

TEST_F(io, a_ready_duplicate_of_a_closed_descriptor_fires_no_fork_watcher_unlike_libev) {
  fork_watcher forked(loop);
  io_watcher reader(loop, pipe.reader, EV_READ), bystander(loop, link.reader, EV_READ);
  settle();
  const descriptor duplicate(dup(pipe.reader));
  reader.stop();
  pipe.reader.close();
  pipe.put();
  run_for(loop, moment);
  link.put();
  step(loop);
  EXPECT_EQ(forked.calls, 0);
  EXPECT_EQ(reader.calls, 0);
  EXPECT_EQ(bystander.calls, 1);
}

}  // namespace
}  // namespace evloom::test
