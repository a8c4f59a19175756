// Random changes to descriptors and watchers, with poll(2) as the judge after every iteration.
#include <unistd.h>

#include <deque>
#include <random>

#include "backends/watching.hpp"

namespace evloom::test {
namespace {

class connection {
 public:
  explicit connection(struct ev_loop* loop) : probe_(loop, ends_.writer, 0) {}

  void change(std::mt19937& random) {
    const int mask = static_cast<int>(random() % 8 == 0 ? random() % 4 : random() % 2);
    switch (random() % 8) {
      case 0: return probe_.watch(ends_.writer, wanted_ = mask);
      case 1: return probe_.modify(wanted_ = mask);
      case 2: wanted_ = 0; return probe_.stop();
      case 3: return reuse_the_numbers(mask, random() % 2);
      case 4: ASSERT_EQ(write(ends_.reader, "x", 1), 1); return;
      default:
        for (char byte = 0; read(ends_.writer, &byte, 1) > 0;) {
        }
    }
  }

  void expect_what_poll_says() {
    pollfd truth{ends_.writer, POLLIN | POLLOUT, 0};
    ASSERT_GE(poll(&truth, 1, 0), 0);
    const int ready =
        (truth.revents & POLLIN ? EV_READ : 0) | (truth.revents & POLLOUT ? EV_WRITE : 0);
    ASSERT_EQ(probe_.take(), ready & wanted_);
  }

 private:
  void reuse_the_numbers(int mask, bool keep_a_duplicate) {
    duplicate_ = descriptor(keep_a_duplicate ? dup(ends_.writer) : -1);
    ends_ = channel{descriptor(), descriptor()};
    ends_ = make_socket_pair();
    probe_.watch(ends_.writer, wanted_ = mask);
  }

  channel ends_ = make_socket_pair();
  descriptor duplicate_;
  int wanted_ = 0;
  probe probe_;
};

TEST(readiness, every_iteration_reports_exactly_what_is_ready) {
  const int first_seed =
      ::testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle);
  for (int seed = first_seed; seed < first_seed + 20; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const test_loop loop;
    // Asking for the descriptor makes a backend hand over its changes early.
    if (seed % 4 == 3) evx_backend_fd(loop);
    std::deque<connection> connections;
    for (int count = 0; count <= seed % 5; ++count) connections.emplace_back(loop);
    for (int step = 0; step < 150; ++step) {
      for (auto changes = random() % 4; changes > 0; --changes) {
        connections[random() % connections.size()].change(random);
        if (seed % 4 == 3 && random() % 2) evx_next_timeout(loop);
      }
      // Long runs of polls bring the io_uring backend's ring into play.
      for (int polls = random() % 4 ? 1 : 40; polls > 0; --polls) {
        ev_run(loop, EVRUN_NOWAIT);
        for (connection& each : connections) ASSERT_NO_FATAL_FAILURE(each.expect_what_poll_says());
      }
    }
  }
}

}  // namespace
}  // namespace evloom::test
