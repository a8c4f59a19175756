#include "evloom/reader.hpp"

#include <algorithm>
#include <cstring>

#include "world/seam.hpp"

namespace evloom {
namespace {

// As much as a TLS stream takes in one write.
constexpr std::size_t streaming_capacity = 112 << 10;
constexpr std::size_t longest_delimiter = 256;

}  // namespace

buffered_reader::filling::filling(buffered_reader& reader) noexcept
    : reader_(std::exchange(reader.filling_, true) ? nullptr : &reader) {
  if (reader_ == nullptr || reader.begin_ != reader.end_) return;
  reader.storage_.reset();
  reader.begin_ = reader.end_ = 0;
}

buffered_reader::filling::~filling() {
  if (reader_ != nullptr) reader_->filling_ = false;
}

result<void> buffered_reader::filling::permission() const noexcept {
  if (reader_ == nullptr) return errc::busy;
  // A line of exactly the limit may still be waiting for the rest of its ending.
  const std::size_t kept = reader_->buffered().size();
  if (kept > reader_->limit_ && kept - reader_->limit_ > reader_->slack_) return errc::too_long;
  return {};
}

mutable_buffer buffered_reader::filling::make_room() {
  lowlevel::pooled_buffer& storage = reader_->storage_;
  const std::string_view kept = reader_->buffered();
  const std::size_t wanted = std::max(reader_->wanted_capacity(), 2 * kept.size());
  const bool full = reader_->end_ == storage.size();
  const bool replaced = (full && wanted > storage.size()) || storage.size() > 8 * wanted;
  if (full || replaced) {
    lowlevel::pooled_buffer moved = replaced ? lowlevel::pooled_buffer(wanted) : std::move(storage);
    if (!kept.empty()) std::memmove(moved.data(), kept.data(), kept.size());
    storage = std::move(moved);
    reader_->begin_ = 0;
    reader_->end_ = kept.size();
  }
  return {storage.data() + reader_->end_, storage.size() - reader_->end_};
}

detail::io_operation<std::size_t> buffered_reader::filling::read_descriptor() {
  auto& source = *static_cast<byte_stream*>(reader_->source_);
  const bool may_wait = source.is_open() && state_of(source)->kind != detail::medium::file;
  if (!may_wait || !reader_->buffered().empty()) return source.read_some(make_room());
  return {state_of(source), detail::io_kind::read_pooled, &reader_->storage_,
          reader_->wanted_capacity()};
}

result<void> buffered_reader::filling::finish(const result<std::size_t>& count) noexcept {
  if (!count) return count.error();
  if (*count == 0) return errc::end_of_stream;
  reader_->end_ += *count;
  reader_->streaming_ = *count >= detail::bulk_bytes;
  return {};
}

std::size_t buffered_reader::wanted_capacity() const noexcept {
  return streaming_ ? streaming_capacity : detail::bulk_bytes;
}

task<result<void>> buffered_reader::fill_from_descriptor() {
  filling read(*this);
  if (!read.permission()) co_return read.permission();
  co_return read.finish(co_await read.read_descriptor());
}

std::string_view buffered_reader::take(std::size_t count) noexcept {
  const std::string_view taken = buffered().substr(0, count);
  begin_ += taken.size();
  return taken;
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

task<result<std::string_view>> buffered_reader::read_until(std::string_view delimiter) {
  if (filling_) co_return errc::busy;
  if (delimiter.empty() || delimiter.size() > longest_delimiter) {
    co_return std::errc::invalid_argument;
  }
  slack_ = std::max(slack_, static_cast<std::uint8_t>(delimiter.size() - 1));
  for (std::size_t searched = 0;;) {
    const std::size_t found = buffered().find(delimiter, searched);
    if (found != std::string_view::npos) {
      if (found > limit_) co_return errc::too_long;
      co_return take(found + delimiter.size()).substr(0, found);
    }
    searched = buffered().size() - std::min(buffered().size(), delimiter.size() - 1);
    if (searched > limit_) co_return errc::too_long;
    const result<void> filled = co_await fill();
    if (filled.error() == errc::end_of_stream && !buffered().empty()) co_return errc::truncated;
    if (!filled) co_return filled.error();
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
