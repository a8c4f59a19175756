#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "serving/kit.hpp"

namespace evloom {
namespace {

// Answers each line with itself. A drain waits only for the first.
task<> answer_lines(serving::client& client) {
  buffered_reader input(client.peer());
  result<std::string_view> line = co_await input.read_line();
  while (line && *line != "leave") {
    if (*line == "throw") throw std::runtime_error("asked to");
    if (*line == "work") co_await sleep_for(30s);
    const std::string answer = std::string(*line) + (client.draining() ? "(draining)" : "");
    (co_await client.peer().write_all(answer)).value();
    line = co_await client.unless_draining(input.read_line());
  }
}

task<> expect_reply(connection& peer, std::string expected) {
  buffered_reader input(peer);
  const result<std::string_view> got = co_await input.read_exactly(expected.size());
  EXPECT_EQ(got.value(), expected);
}

task<> expect_rest(connection& peer, std::string expected) {
  const std::string got = co_await transcript(peer);
  EXPECT_EQ(got, expected);
  peer.close();
}

TEST(Server, ReportsAFailureAndResetsOnlyThatClient) {
  strings reported;
  const auto report = [&](const std::exception_ptr& thrown) {
    reported.push_back(message_thrown_by([&] { std::rethrow_exception(thrown); }));
  };
  visit_server({.on_failure = report}, answer_lines, [](serving::server& server) -> task<> {
    connection good = co_await call(server);
    connection bad = co_await call(server, "throw\n");
    co_await expect_rest(bad, "!");
    (co_await good.write_all("a\nleave\n")).value();
    co_await expect_rest(good, "a.");
  });
  EXPECT_EQ(reported, strings{"asked to"});
}

TEST(Server, PrintsAFailureByDefault) {
  const auto refuse = [](serving::client&) -> task<> { throw std::runtime_error("at once"); };
  ::testing::internal::CaptureStderr();
  visit_server({}, refuse, [](serving::server& server) -> task<> {
    (void)co_await connect(server.local_address());
  });
  EXPECT_TRUE(contains(::testing::internal::GetCapturedStderr(), "failed: at once"));
}

TEST(Server, ClientsPastTheLimitWait) {
  visit_server({.connection_limit = 2}, answer_lines, [](serving::server& server) -> task<> {
    connection first = co_await call(server, "1\n");
    connection second = co_await call(server, "2\n");
    connection third = co_await call(server, "3\n");
    co_await expect_reply(first, "1");
    co_await expect_reply(second, "2");
    const result<void> early = co_await with_timeout(10s, third.until_readable());
    EXPECT_EQ(early.error(), errc::timed_out);
    first.close();
    co_await expect_reply(third, "3");
  });
}

TEST(Server, ADrainServesTheBacklogWithinTheLimitAndStopsListening) {
  const serving::options settings{.connection_limit = 1, .grace = 1min};
  visit_server(settings, answer_lines, [](serving::server& server) -> task<> {
    connection resting = co_await call(server, "a\n");
    co_await expect_reply(resting, "a");
    connection second = co_await call(server);
    connection third = co_await call(server, "c\n");
    server.drain();
    co_await expect_rest(resting, ".");
    const result<connection> late = co_await connect(server.local_address());
    EXPECT_EQ(late.error(), std::errc::connection_refused);
    const result<void> early = co_await with_timeout(10s, third.until_readable());
    EXPECT_EQ(early.error(), errc::timed_out);
    (co_await second.write_all("b\n")).value();
    co_await expect_rest(second, "b(draining).");
    co_await expect_rest(third, "c(draining).");
  });
}

TEST(Server, ASecondSignalLeavesTheGraceWhichEndsInAReset) {
  const serving::options settings{.drain_signals = {SIGUSR1}, .grace = 20s};
  visit_server(settings, answer_lines, [](serving::server& server) -> task<> {
    connection slow = co_await call(server, "a\nwork\n");
    co_await expect_reply(slow, "a");
    test::raise_signal(SIGUSR1);
    co_await sleep_for(10s);
    test::raise_signal(SIGUSR1);
    co_await expect_rest(slow, "!");
    EXPECT_NEAR(seconds_passed(), 20, 1);
  });
}

TEST(Server, UnreadInputDoesNotWipeOutTheLastAnswer) {
  visit_server({}, answer_lines, [](serving::server& server) -> task<> {
    connection peer = co_await call(server, "a\nleave\n" + std::string(200000, 'x'));
    co_await sleep_for(5s);
    co_await expect_rest(peer, "a.");
  });
}

TEST(Idle, OnlyWaitingForASilentClientCounts) {
  visit_server({.idle_limit = 8s}, answer_lines, [](serving::server& server) -> task<> {
    connection peer = co_await call(server, "work\n");
    co_await expect_reply(peer, "work");
    for (int round = 0; round < 3; ++round) {
      co_await sleep_for(7.9s);
      (co_await peer.write_all("a")).value();
    }
    const double last_byte = seconds_passed();
    co_await expect_rest(peer, ".");
    EXPECT_GE(seconds_passed() - last_byte, 8);
    EXPECT_LE(seconds_passed() - last_byte, 10.01);
  });
}

// The kernel sends in real time, and on a thread the virtual clock waits for it.
void take_slowly(int socket, std::size_t count) {
  for (std::string bytes(count, '\0'); count != 0;) {
    pollfd ready{socket, POLLIN, 0};
    ASSERT_EQ(::poll(&ready, 1, 60000), 1);
    const ssize_t taken = ::read(socket, bytes.data(), count);
    ASSERT_GT(taken, 0);
    count -= static_cast<std::size_t>(taken);
  }
}

TEST(Idle, ASlowReaderStaysUntilItStops) {
  int live = 0;
  const std::string endless(std::size_t{32} << 20, 'x');
  const auto flood = [&](serving::client& client) -> task<> {
    const counted frame(live);
    (void)co_await client.peer().write_all(endless);
  };
  visit_server({.idle_limit = 8s}, flood, [&](serving::server& server) -> task<> {
    // Less than one round takes, so that each round needs bytes that the server still holds.
    const connection::connect_options small{.options = {socket_option::receive_buffer(32 << 10)}};
    connection peer = (co_await connect(server.local_address(), small)).value();
    // Too little, in all, to make the server's socket writable again.
    for (int round = 0; round < 4; ++round) {
      co_await sleep_for(6s);
      co_await in_thread(take_slowly, peer.native(), 150000);
    }
    EXPECT_EQ(live, 1);
    co_await sleep_for(1min);
    EXPECT_EQ(live, 0);
  });
}

TEST(Server, EachLoopHasItsOwnStateAndOneDrainEndsAll) {
  constexpr int clients = 60;
  std::mutex mutex;
  std::set<std::thread::id> threads;
  int total = 0;
  const auto count_client = [](serving::client&, int& count) -> task<> {
    ++count;
    co_return;
  };
  const auto body = [&](serving::server& share) -> task<> {
    int count = 0;
    co_await share.run(count_client, std::ref(count));
    const std::lock_guard held(mutex);
    if (count != 0) threads.insert(std::this_thread::get_id());
    total += count;
  };
  const auto visit = [](serving::server& server) -> task<> {
    for (int made = 0; made < clients; ++made) {
      connection peer = co_await call(server);
      co_await expect_rest(peer, ".");
    }
    server.drain();
  };
  run_real([&]() -> task<> {
    serving::server server((co_await listen("127.0.0.1:0")).value());
    co_await all_of(server.on_loops(3, body), visit(server));
  });
  EXPECT_EQ(total, clients);
  EXPECT_EQ(threads.size(), 3U);
}

TEST(Server, RefusesMisuse) {
  loop own;
  const auto door = [&] { return step(own, listen("127.0.0.1:0")).value(); };
  EXPECT_THROW(serving::server(door(), {.idle_limit = 0s}), std::invalid_argument);
  EXPECT_THROW(serving::server(door(), {.connection_limit = 0}), std::invalid_argument);
  EXPECT_THROW(serving::server{listener()}, std::system_error);
  serving::server server(door());
  server.drain();
  step(own, server.run(answer_lines));
  EXPECT_THROW(step(own, server.run(answer_lines)), std::logic_error);
}

}  // namespace
}  // namespace evloom
