#include "evloom/streams/buffered_writer.hpp"

#include <algorithm>
#include <new>

namespace evloom::streams {
namespace {

constexpr std::size_t smallest_block_bytes = 1024;
constexpr std::size_t largest_guess_bytes = 256 << 10;

// A sink that takes nothing, and gives no reason, would otherwise be asked for ever.
std::error_code error_of_write(const result<std::size_t>& count) noexcept {
  return count.value_or(1) == 0 ? std::make_error_code(std::errc::io_error) : count.error();
}

}  // namespace

// Keeps try_write out for as long as a write has the turn.
class buffered_writer::long_write {
 public:
  long_write(buffered_writer& writer, semaphore::permit turn) noexcept
      : writer_(writer), turn_(std::move(turn)) {
    writer_.measure_room();
  }
  long_write(const long_write&) = delete;
  long_write& operator=(const long_write&) = delete;
  ~long_write() {
    turn_.release();
    writer_.measure_room();
  }

 private:
  buffered_writer& writer_;
  semaphore::permit turn_;
};

void buffered_writer::measure_room() noexcept {
  room_end_ = cursor_;
  if (write_turn_.available() == 0 || finished_) return;
  room_end_ += std::min(gathering_.size() - gathered(), limit_ - size());
}

void buffered_writer::grow(std::size_t needed) {
  const std::size_t kept = gathered();
  const std::size_t guess =
      std::max({smallest_block_bytes, std::size_t{last_batch_size_}, 2 * gathering_.size()});
  lowlevel::pooled_buffer larger(std::max(needed, std::min(guess, limit_)));
  if (kept != 0) std::memcpy(larger.data(), gathering_.data(), kept);
  gathering_ = std::move(larger);
  cursor_ = gathering_.data() + kept;
}

result<void> buffered_writer::make_room(std::size_t count, bool has_turn) noexcept {
  if (error_) return error_;
  if (finished_) return errc::closed;
  if (count == 0) return {};
  if (count > limit_ - size() || (!has_turn && write_turn_.available() == 0)) return errc::full;
  try {
    if (count > gathering_.size() - gathered()) grow(gathered() + count);
  } catch (const std::bad_alloc&) {
    return std::errc::not_enough_memory;
  }
  measure_room();
  has_work_.set();
  return {};
}

void buffered_writer::fail(std::error_code error) noexcept {
  error_ = error;
  gathering_.reset();
  sending_.reset();
  unsent_ = {};
  cursor_ = room_end_ = nullptr;
  has_work_.set();
}

// The clock runs on over cancelled attempts, or retrying would keep a dead peer for ever.
deadline buffered_writer::stall_deadline() noexcept {
  if (stalls_at_ == deadline::max()) stalls_at_ = loop_clock::now() + stall_limit_;
  return stalls_at_;
}

task<result<std::size_t>> buffered_writer::write_to_sink(const_buffer buffer) {
  if (stall_limit_ == duration::max()) co_return co_await sink_.write_some(buffer);
  const result<std::size_t> count =
      co_await with_deadline(stall_deadline(), sink_.write_some(buffer));
  stalls_at_ = deadline::max();
  co_return count;
}

task<result<void>> buffered_writer::send() {
  std::optional<semaphore::permit> turn = sink_turn_.try_acquire();
  if (!turn) turn = co_await sink_turn_.acquire();
  byte_stream* const plain = sink_.as_byte_stream();

  // Only what is held now, or a busy publisher could keep a flush from ever ending.
  for (std::size_t owed = size(); owed != 0;) {
    if (unsent_.size() == 0) {
      unsent_ = {gathering_.data(), gathered()};
      last_batch_size_ = static_cast<std::uint32_t>(std::min(gathered(), largest_guess_bytes));
      sending_ = std::exchange(gathering_, {});
      cursor_ = room_end_ = nullptr;
    }
    result<std::size_t> count = 0;
    if (plain == nullptr) {
      count = co_await write_to_sink(unsent_);
    } else if (stall_limit_ == duration::max()) {
      count = co_await plain->write_some(unsent_);
    } else {
      count = co_await with_deadline(stall_deadline(), plain->write_some(unsent_));
      stalls_at_ = deadline::max();
    }
    if (const std::error_code error = error_of_write(count)) {
      fail(error);
      break;
    }
    owed -= std::min(owed, *count);
    unsent_ = {unsent_.data() + *count, unsent_.size() - *count};
    if (unsent_.size() == 0) sending_.reset();
  }

  if (plain == nullptr && !error_) {
    result<void> flushed;
    if (stall_limit_ == duration::max()) {
      flushed = co_await sink_.flush();
    } else {
      flushed = co_await with_deadline(stall_deadline(), sink_.flush());
      stalls_at_ = deadline::max();
    }
    if (!flushed) fail(flushed.error());
  }
  if (error_) co_return error_;
  if (size() == 0) has_work_.reset();
  co_return result<void>();
}

std::optional<result<std::size_t>> buffered_writer::write_some_step::attempt() const noexcept {
  if (writer->try_write(buffer)) return buffer.size();
  return std::nullopt;
}

task<result<std::size_t>> buffered_writer::write_in_turn(const_buffer buffer) {
  if (error_) co_return error_;
  if (finished_) co_return errc::closed;
  if (size() != 0 && buffer.size() > limit_ - size()) {
    const result<void> sent = co_await send();
    if (!sent) co_return sent.error();
  }
  if (buffer.size() <= limit_) {
    const result<void> made = make_room(buffer.size(), true);
    if (!made) co_return made.error();
    append(buffer);
    measure_room();
    co_return buffer.size();
  }

  // Nothing is held, and copying so much would save no call.
  const semaphore::permit turn = co_await sink_turn_.acquire();
  if (error_) co_return error_;
  const result<std::size_t> count = co_await write_to_sink(buffer);
  if (const std::error_code error = error_of_write(count)) {
    fail(error);
    co_return error;
  }
  // The sink may be holding them back in turn.
  has_work_.set();
  co_return count;
}

task<result<std::size_t>> buffered_writer::write_slowly(const_buffer buffer) {
  semaphore::permit turn = co_await write_turn_.acquire();
  const long_write in_progress(*this, std::move(turn));
  co_return co_await write_in_turn(buffer);
}

task<result<void>> buffered_writer::write_all_slowly(const_buffer buffer, std::size_t* written) {
  semaphore::permit turn = co_await write_turn_.acquire();
  const long_write in_progress(*this, std::move(turn));
  do {
    const result<std::size_t> count = co_await write_in_turn(buffer);
    if (!count) co_return count.error();
    if (written != nullptr) *written += *count;
    buffer = {buffer.data() + *count, buffer.size() - *count};
  } while (buffer.size() != 0);
  co_return result<void>();
}

task<result<void>> buffered_writer::finish_writing() {
  const semaphore::permit last_turn = co_await write_turn_.acquire();
  finished_ = true;
  measure_room();
  const result<void> sent = co_await flush();
  if (!sent) co_return sent;
  const semaphore::permit turn = co_await sink_turn_.acquire();
  if (stall_limit_ == duration::max()) co_return co_await sink_.finish_writing();
  co_return co_await with_timeout(stall_limit_, sink_.finish_writing());
}

task<result<void>> buffered_writer::pump() {
  while (!error_) {
    co_await has_work_.wait();
    // The other events of this iteration may add more.
    if (!error_) co_await yield();
    if (has_work_.is_set()) (void)co_await send();
  }
  co_return error_;
}

}  // namespace evloom::streams
