// Cancels at every suspension point, and checks that no byte, descriptor or frame is lost.
#include <sys/socket.h>

#include <random>

#include "helpers.hpp"

namespace evloom {
namespace {

unsigned chosen_seed() {
  const char* const given = getenv("EVLOOM_TEST_SEED");
  return given != nullptr ? std::stoul(given) : std::random_device()();
}

// A relay: socket -> lines -> channel -> pool -> file, beside a listener and its clients. All the
// state lives here, outside the tasks, so that the books can be checked after a cancellation.
class workload {
 public:
  workload(unsigned seed, const test::scratch_folder& folder) : random_(seed) {
    for (int line = 0; line < 6; ++line) text_ += std::string(random_() % 40, 'a' + line) + '\n';
    door_ = loop_.run(listen(folder / "door")).value();
    sink_ = loop_.run(file::open(folder / "sink", open_mode::update)).value();
    EXPECT_EQ(ftruncate(sink_.native(), 0), 0);
  }

  // Cancels at the given step of any task, or else in the given iteration of the loop.
  // False if the work was over by then.
  bool run_and_cancel(bool by_step, int moment) {
    steps_left_ = by_step ? moment : -1;
    const auto body = [&](scope& tasks) -> task<> {
      tasks_ = &tasks;
      for (const auto part : {&workload::send, &workload::split, &workload::store,
                              &workload::accept, &workload::visit, &workload::visit}) {
        tasks.spawn(part, this, counted(frames_));
      }
      co_return;
    };
    const auto interrupt = [&]() -> task<> {
      co_await yields(moment);
      if (by_step) co_await forever();
      cancelled_ = true;
    };
    loop_.run(with_timeout(60s, any_of(with_scope(body), interrupt()))).value();
    check_books();
    return cancelled_;
  }

 private:
  void step() {
    if (steps_left_-- != 0) return;
    cancelled_ = true;
    tasks_->cancel();
  }

  task<> send(counted) {
    while (sent_ < text_.size()) {
      const std::string_view piece = std::string_view(text_).substr(sent_, 1 + random_() % 30);
      sent_ += (co_await ends_.first.write_some(piece)).value();
      step();
      co_await yields(random_() % 3);
      step();
    }
    ends_.first.shutdown_write().value();
  }

  task<> split(counted) {
    while (const auto line = co_await with_timeout(60s, reader_.read_line())) {
      in_hand_ = std::string(*line) + '\n';
      step();
      (co_await lines_.send(in_hand_)).value();
      in_hand_.clear();
      step();
    }
    lines_.close();
  }

  task<> store(counted) {
    while (auto line = co_await lines_.receive()) {
      unwritten_ = std::move(*line);
      step();
      const semaphore::permit held = co_await turn_.acquire();
      step();
      co_await in_thread([] {});
      step();
      while (!unwritten_.empty()) {
        unwritten_.erase(0, (co_await sink_.write_some(unwritten_)).value());
        step();
      }
    }
  }

  task<> accept(counted) {
    while (accepted_.size() < 2) {
      accepted_.push_back((co_await door_.accept()).value());
      step();
    }
  }

  task<> visit(counted) {
    co_await yields(random_() % 4);
    step();
    const semaphore::permit held = co_await turn_.acquire();
    step();
    const connection made = (co_await connect(*door_.local_address())).value();
    ++visits_;
    step();
    co_await with_cleanup(yields(1), shield(yields(1)));
    step();
  }

  void check_books() {
    EXPECT_EQ(frames_, 0);
    EXPECT_EQ(turn_.available(), 1U);
    EXPECT_EQ(loop_.dump_tasks(), "");
    EXPECT_EQ(ev_run(loop_.native(), EVRUN_NOWAIT), 0) << "a watcher is still active";

    sink_.seek(0).value();
    std::string found = loop_.run(read_everything(sink_)) + unwritten_;
    while (const auto line = lines_.try_receive()) found += *line;
    ends_.first.close();
    found += in_hand_;
    found += loop_.run(reader_.read_to_end()).value();
    EXPECT_EQ(found, text_.substr(0, sent_));
    EXPECT_TRUE(cancelled_ || found == text_);

    std::size_t arrived = accepted_.size();
    while (loop_.run(with_timeout(0s, door_.accept()))) ++arrived;
    EXPECT_EQ(arrived, visits_);
  }

  std::mt19937 random_;
  loop loop_;
  std::string text_;
  std::pair<connection, connection> ends_ = make_connection_pair().value();
  buffered_reader reader_{ends_.second};
  channel<std::string> lines_{1};
  semaphore turn_{1};
  listener door_;
  file sink_;
  std::vector<connection> accepted_;
  std::string in_hand_;
  std::string unwritten_;
  std::size_t sent_ = 0;
  std::size_t visits_ = 0;
  scope* tasks_ = nullptr;
  int steps_left_ = -1;
  int frames_ = 0;
  bool cancelled_ = false;
};

TEST(Cancellation, AtEveryPointLosesNothing) {
  const unsigned seed = chosen_seed();
  std::printf("EVLOOM_TEST_SEED=%u\n", seed);
  const test::scratch_folder folder;
  const int descriptors = open_descriptors();
  int step = 0;
  while (!HasFailure() && workload(seed, folder).run_and_cancel(true, step)) ++step;
  EXPECT_GT(step, 40);
  // The loop spins while it waits for the pool, so the number of iterations has no bound.
  for (int iteration = 0; iteration < 150 && !HasFailure(); ++iteration) {
    workload(seed, folder).run_and_cancel(false, iteration);
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST(Cancellation, ACopyThatIsInterruptedAgainAndAgainDeliversEveryByte) {
  const unsigned seed = chosen_seed();
  std::printf("EVLOOM_TEST_SEED=%u\n", seed);
  std::mt19937 random(seed);
  run_real([&]() -> task<> {
    const std::string bytes = pattern(2'000'000);
    auto in = co_await tcp_pair();
    auto out = make_connection_pair().value();
    int interruptions = 0;
    const auto send = [&]() -> task<> {
      for (std::string_view left = bytes; !left.empty();) {
        const auto [count, late] = co_await any_of(
            in.first.write_some(left.substr(0, 1 + random() % 9000)), yields(1 + random() % 2));
        if (count) left.remove_prefix(count->value());
        co_await yields(random() % 3);
      }
      in.first.close();
    };
    const auto relay = [&]() -> task<> {
      for (buffered_reader reader(in.second);; ++interruptions) {
        const auto [copied, late] = co_await any_of(copy(reader, out.first), yields(random() % 4));
        if (copied) break;
      }
      out.first.close();
    };
    std::string received;
    const auto receive = [&]() -> task<> {
      for (std::array<char, 3000> buffer{};;) {
        const auto [count, late] =
            co_await any_of(out.second.read_some(buffer), yields(random() % 3));
        if (count && !*count) break;
        if (count) received.append(buffer.data(), count->value());
      }
    };
    co_await all_of(send(), relay(), receive());
    EXPECT_TRUE(received == bytes);
    EXPECT_GT(interruptions, 50);
  });
}

TEST(Cancellation, OfMoreReadsThanARingHoldsKeepsWhatArrivedMeanwhile) {
  constexpr std::size_t count = 300;
  std::vector<std::pair<connection, connection>> pairs;
  while (pairs.size() < count) pairs.push_back(make_connection_pair().value());
  std::size_t received = 0;
  const auto read = [&](connection& source) -> task<> {
    for (std::array<char, 4> buffer{};;) received += (co_await source.read_some(buffer)).value();
  };
  run(with_scope([&](scope& readers) -> task<> {
    for (auto& ends : pairs) readers.spawn(read, std::ref(ends.first));
    co_await yields(4);
    for (std::size_t index = 0; index < count; index += 2) {
      EXPECT_EQ(write(pairs[index].second.native(), "x", 1), 1);
    }
    readers.cancel();
  }));
  for (auto& ends : pairs) {
    char byte = 0;
    received += recv(ends.first.native(), &byte, 1, MSG_DONTWAIT) == 1;
  }
  EXPECT_EQ(received, count / 2);
}

TEST(Cancellation, OfAWriteInTheMiddleOfTheLineLeavesTheOthersWhole) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    const std::string bytes = pattern(2'000'000);
    const auto write = [&]() -> task<> {
      const auto [first, middle, last] =
          co_await all_of(ends.first.write_all(bytes), with_timeout(0s, ends.first.write_all("no")),
                          ends.first.write_all("end"));
      EXPECT_TRUE(first && !middle && last);
      ends.first.close();
    };
    const auto read_late = [&]() -> task<std::string> {
      co_await sleep_for(2ms);
      co_return co_await read_everything(ends.second);
    };
    const auto [written, received] = co_await all_of(write(), read_late());
    EXPECT_TRUE(received == bytes + "end");
  });
}

TEST(Cancellation, OfABlockedWriteAndOfFileWorkEndsPromptly) {
  run_real([]() -> task<> {
    const test::scratch_folder folder;
    auto ends = make_connection_pair().value();
    const std::string bytes = pattern(2'000'000);
    const auto blocked = co_await with_timeout(2ms, ends.first.write_all(bytes));
    EXPECT_EQ(blocked.error(), std::errc::timed_out);

    const int before = open_descriptors();
    file sink = (co_await file::open(folder / "f", open_mode::write)).value();
    const auto close = [&]() -> task<> {
      sink.close();
      co_return;
    };
    const auto [first, second, closed] =
        co_await all_of(sink.write_all(bytes), sink.write_all(bytes), close());
    EXPECT_TRUE(first || first.error() == errc::closed);
    EXPECT_EQ(second.error(), errc::closed);
    EXPECT_EQ(open_descriptors(), before);
  });
}

}  // namespace
}  // namespace evloom
