// Our streams keep the laws, and the checker catches streams that do not.
#include <evloom/streams.hpp>

#include "streams/helpers.hpp"

namespace evloom {
namespace {

using stream_laws::law;

TEST(laws, hold_for_a_pipe) {
  run_real([]() -> task<> {
    pipe_ends ends = make_pipe().value();
    co_await expect_lawful(std::move(ends.writer), std::move(ends.reader));
  });
}

TEST(laws, hold_for_tcp) {
  run_real([]() -> task<> {
    auto ends = co_await tcp_pair();
    co_await expect_lawful(std::ref(ends.first), std::ref(ends.second));
  });
}

TEST(laws, hold_for_an_any_stream_of_a_unix_socket) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    streams::any_stream writer = std::move(ends.first);
    streams::any_stream reader = std::ref(ends.second);
    co_await expect_lawful(std::ref(writer), std::ref(reader));
  });
}

TEST(laws, hold_for_a_buffered_writer_and_reader) {
  run_real([]() -> task<> {
    for (const std::size_t limit : {1, 5000, 1 << 20}) {
      auto ends = make_connection_pair().value();
      streams::buffered_writer writer(ends.first, limit, limit == 1 ? duration::max() : 60s);
      buffered_reader reader(ends.second);
      co_await expect_lawful(std::ref(writer), std::ref(reader));
    }
  });
}

TEST(laws, hold_for_a_buffered_writer_over_another) {
  run_virtual([]() -> task<> {
    memory_link link;
    streams::buffered_writer inner(link.client, 30000);
    streams::buffered_writer outer(inner, 7000, 60s);
    co_await expect_lawful(std::ref(outer), std::ref(link.server));
  });
}

enum class flaw {
  none,
  read_waits_after_consuming,
  write_waits_after_writing,
  write_counts_on_a_retry,
  flush_does_nothing,
  write_overstates,
  write_repeats_a_byte,
  finish_drops_the_rest,
  end_comes_once,
};

class flawed_stream {
 public:
  flawed_stream(memory_stream& lower, flaw kind) : lower_(lower), writer_(lower), flaw_(kind) {}

  task<result<std::size_t>> read_some(mutable_buffer buffer) {
    const result<std::size_t> count = co_await lower_.read_some(buffer);
    if (flaw_ == flaw::read_waits_after_consuming) co_await yields(2);
    if (flaw_ == flaw::end_comes_once && !count && std::exchange(ended_, true)) {
      co_return errc::closed;
    }
    co_return count;
  }

  task<result<std::size_t>> write_some(const_buffer buffer) {
    if (committed_ != 0) co_return std::min(std::exchange(committed_, 0), buffer.size());
    const result<std::size_t> count = co_await writer_.write_some(buffer);
    if (flaw_ == flaw::write_counts_on_a_retry) committed_ = *count;
    if (flaw_ == flaw::write_waits_after_writing || committed_ != 0) co_await yields(2);
    committed_ = 0;
    if (flaw_ == flaw::write_repeats_a_byte && buffer.size() > 10000) co_return *count - 1;
    co_return flaw_ == flaw::write_overstates&& buffer.size() == 0 ? 1 : *count;
  }

  task<result<void>> write_all(const_buffer buffer) {
    std::size_t written = 0;
    if (buffer.size() == 0 && (co_await write_some(buffer)).value() != 0) {
      co_return std::errc::io_error;
    }
    co_return co_await streams::write_all(*this, buffer, written);
  }

  task<result<void>> flush() {
    if (flaw_ == flaw::flush_does_nothing) co_return result<void>();
    co_return co_await writer_.flush();
  }

  task<result<void>> finish_writing() {
    if (flaw_ == flaw::finish_drops_the_rest) co_return co_await lower_.finish_writing();
    co_return co_await writer_.finish_writing();
  }

 private:
  memory_stream& lower_;
  streams::buffered_writer writer_;
  flaw flaw_;
  std::size_t committed_ = 0;
  bool ended_ = false;
};

std::optional<stream_laws::violation> check_with(flaw kind) {
  test_loop loop;
  memory_link link;
  flawed_stream writer(link.client, kind);
  flawed_stream reader(link.server, kind);
  return loop.run(stream_laws::check(std::ref(writer), std::ref(reader), {.seed = test_seed()}));
}

TEST(checker, names_the_law_that_a_flaw_breaks) {
  EXPECT_FALSE(check_with(flaw::none));
  const std::pair<flaw, law> cases[] = {
      {flaw::read_waits_after_consuming, law::cancelled_read},
      {flaw::write_waits_after_writing, law::cancelled_write},
      {flaw::write_counts_on_a_retry, law::cancelled_write},
      {flaw::flush_does_nothing, law::flush},
      {flaw::write_overstates, law::delivery},
      {flaw::write_repeats_a_byte, law::delivery},
      {flaw::finish_drops_the_rest, law::ending},
      {flaw::end_comes_once, law::ending},
  };
  for (const auto& [kind, broken] : cases) {
    const auto found = check_with(kind);
    ASSERT_TRUE(found) << static_cast<int>(kind);
    EXPECT_EQ(found->broken, broken) << found->message;
    EXPECT_TRUE(contains(found->message, "(seed " + std::to_string(test_seed()) + ')'));
  }
}

}  // namespace
}  // namespace evloom
