#include "evloom/reader.hpp"

#include <algorithm>
#include <cstring>

namespace evloom {
namespace {

constexpr std::size_t first_capacity = 4096;
// A stream that keeps filling the buffer gets a larger one, up to this.
constexpr std::size_t streaming_capacity = 65536;

class flag_guard {
 public:
  explicit flag_guard(bool& flag) noexcept : flag_(flag) { flag_ = true; }
  flag_guard(const flag_guard&) = delete;
  flag_guard& operator=(const flag_guard&) = delete;
  ~flag_guard() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

buffered_reader::~buffered_reader() { delete[] storage_; }

void buffered_reader::consume(std::size_t count) noexcept {
  begin_ += std::min(count, end_ - begin_);
}

std::string_view buffered_reader::take(std::size_t count) noexcept {
  const std::string_view taken = buffered().substr(0, count);
  begin_ += taken.size();
  return taken;
}

void buffered_reader::make_room() {
  const std::size_t kept = end_ - begin_;
  const bool streaming = filled_to_the_brim_ && capacity_ < streaming_capacity;
  const bool grows = streaming || (end_ == capacity_ && kept >= capacity_ / 2);
  if (!grows && kept != 0 && end_ != capacity_) return;
  const std::size_t capacity = grows ? std::max(first_capacity, 2 * capacity_) : capacity_;
  char* const storage = grows ? new char[capacity] : storage_;
  if (kept != 0) std::memmove(storage, storage_ + begin_, kept);
  if (grows) delete[] std::exchange(storage_, storage);
  capacity_ = capacity;
  begin_ = 0;
  end_ = kept;
}

task<result<void>> buffered_reader::fill() {
  if (filling_) co_return errc::busy;
  // A line of exactly the limit may still be waiting for the "\n" after its "\r".
  if (end_ - begin_ > limit_ && end_ - begin_ - limit_ > 1) co_return errc::too_long;
  make_room();
  const flag_guard guard(filling_);
  const mutable_buffer room(storage_ + end_, capacity_ - end_);
  const result<std::size_t> count = co_await read_source_(source_, room);
  if (!count) co_return count.error();
  if (*count == 0) co_return errc::end_of_stream;
  end_ += *count;
  filled_to_the_brim_ = *count == capacity_;
  co_return result<void>();
}

task<result<std::string_view>> buffered_reader::read_line() {
  if (filling_) co_return errc::busy;
  for (std::size_t searched = 0;;) {
    const std::size_t newline = buffered().find('\n', searched);
    if (newline != std::string_view::npos) {
      std::string_view line = buffered().substr(0, newline);
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (line.size() > limit_) co_return errc::too_long;
      consume(newline + 1);
      co_return line;
    }
    searched = buffered().size();
    if (searched > limit_ && !buffered().ends_with('\r')) co_return errc::too_long;
    const result<void> filled = co_await fill();
    if (filled) continue;
    if (filled.error() != errc::end_of_stream || searched == 0) co_return filled.error();
    if (searched > limit_) co_return errc::too_long;
    co_return take(searched);
  }
}

task<result<std::string_view>> buffered_reader::read_exactly(std::size_t count) {
  if (filling_) co_return errc::busy;
  if (count > limit_) co_return errc::too_long;
  while (buffered().size() < count) {
    const result<void> filled = co_await fill();
    if (filled.error() == errc::end_of_stream && !buffered().empty()) co_return errc::truncated;
    if (!filled) co_return filled.error();
  }
  co_return take(count);
}

task<result<std::string_view>> buffered_reader::read_to_end() {
  while (buffered().size() <= limit_) {
    const result<void> filled = co_await fill();
    if (filled.error() == errc::end_of_stream) co_return take(buffered().size());
    if (!filled) co_return filled.error();
  }
  co_return errc::too_long;
}

task<result<std::size_t>> buffered_reader::read_some(mutable_buffer buffer) {
  if (filling_) co_return errc::busy;
  if (buffered().empty() && buffer.size() != 0) {
    const result<void> filled = co_await fill();
    if (!filled) co_return filled.error();
  }
  co_return take(buffer.size()).copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
}

}  // namespace evloom
