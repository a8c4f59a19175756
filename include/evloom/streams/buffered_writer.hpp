// Gathering small writes into large ones.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>

#include "evloom/lowlevel/pooled_buffer.hpp"
#include "evloom/streams/any_stream.hpp"
#include "evloom/sync.hpp"
#include "evloom/time.hpp"

namespace evloom::streams {

// Holds bytes back until it is full or flushed, and has memory only while it holds some. The sink
// must outlive it. Destroying it drops what it holds.
//
// The first error of the sink fails it for good: it drops its bytes, and every operation gives that
// error. Several tasks of one loop may use it at once, and their writes never mix.
class EVLOOM_API buffered_writer {
  struct write_some_step {
    EVLOOM_API std::optional<result<std::size_t>> attempt() const noexcept;
    task<result<std::size_t>> wait() const { return writer->write_slowly(buffer); }
    buffered_writer* writer;
    const_buffer buffer;
  };

  struct write_all_step {
    std::optional<result<void>> attempt() const noexcept {
      const result<void> taken = writer->try_write(buffer);
      if (!taken) return std::nullopt;
      if (written != nullptr) *written = buffer.size();
      return taken;
    }
    task<result<void>> wait() const { return writer->write_all_slowly(buffer, written); }
    buffered_writer* writer;
    const_buffer buffer;
    std::size_t* written;
  };

  struct flush_step {
    std::optional<result<void>> attempt() const noexcept {
      if (writer->has_work_.is_set()) return std::nullopt;
      return result<void>();
    }
    task<result<void>> wait() const { return writer->send(); }
    buffered_writer* writer;
  };

 public:
  // It holds at most `limit` bytes. A sink that takes nothing for `stall_limit` fails it with
  // errc::timed_out.
  template <writable_stream Stream>
  explicit buffered_writer(Stream& sink, std::size_t limit = 65536,
                           duration stall_limit = duration::max()) noexcept
      : sink_(std::ref(sink)), limit_(limit != 0 ? limit : 1), stall_limit_(stall_limit) {}
  buffered_writer(const buffered_writer&) = delete;
  buffered_writer& operator=(const buffered_writer&) = delete;

  // Takes all of the bytes, or none and returns errc::full. It never touches the sink.
  result<void> try_write(const_buffer buffer) noexcept {
    return try_write(std::span<const const_buffer>(&buffer, 1));
  }
  result<void> try_write(std::initializer_list<const_buffer> parts) noexcept {
    return try_write(std::span<const const_buffer>(parts.begin(), parts.size()));
  }
  result<void> try_write(std::span<const const_buffer> parts) noexcept {
    std::size_t total = 0;
    for (const const_buffer& part : parts) total += part.size();
    if (total >= static_cast<std::size_t>(room_end_ - cursor_)) [[unlikely]] {
      const result<void> made = make_room(total, false);
      if (!made) return made;
    }
    for (const const_buffer& part : parts) append(part);
    return {};
  }

  // These wait only if there is no room. If write_some is cancelled, it has taken nothing.
  [[nodiscard]] auto write_some(const_buffer buffer) noexcept {
    return detail::shortcut<result<std::size_t>, write_some_step>({this, buffer});
  }
  [[nodiscard]] auto write_all(const_buffer buffer) noexcept {
    return detail::shortcut<result<void>, write_all_step>({this, buffer, nullptr});
  }
  [[nodiscard]] auto write_all(const_buffer buffer, std::size_t& written) noexcept {
    written = 0;
    return detail::shortcut<result<void>, write_all_step>({this, buffer, &written});
  }

  // Sends what it holds now, and flushes the sink. If it is cancelled, the rest is still held.
  [[nodiscard]] auto flush() noexcept { return detail::shortcut<result<void>, flush_step>({this}); }

  // Flushes, and finishes the sink. Later writes give errc::closed.
  task<result<void>> finish_writing();

  // Sends what each iteration of the loop has gathered. It ends only with the writer's error.
  task<result<void>> pump();

  // The number of bytes that the sink has not taken yet.
  std::size_t size() const noexcept { return unsent_.size() + gathered(); }

 private:
  class long_write;

  std::size_t gathered() const noexcept { return cursor_ - gathering_.data(); }
  void append(const_buffer part) noexcept {
    if (part.size() == 0) return;
    std::memcpy(cursor_, part.data(), part.size());
    cursor_ += part.size();
  }

  result<void> make_room(std::size_t count, bool has_turn) noexcept;
  void grow(std::size_t needed);
  void measure_room() noexcept;
  void fail(std::error_code error) noexcept;
  deadline stall_deadline() noexcept;
  task<result<std::size_t>> write_slowly(const_buffer buffer);
  task<result<void>> write_all_slowly(const_buffer buffer, std::size_t* written);
  task<result<std::size_t>> write_in_turn(const_buffer buffer);
  task<result<std::size_t>> write_to_sink(const_buffer buffer);
  task<result<void>> send();

  // try_write may fill the space between these two without asking. It is empty whenever there is
  // anything else to check or to do.
  std::byte* cursor_ = nullptr;
  std::byte* room_end_ = nullptr;
  // The sink may be reading `sending_`, so new bytes go to a block that is free to move.
  lowlevel::pooled_buffer gathering_;
  lowlevel::pooled_buffer sending_;
  const_buffer unsent_;
  any_stream sink_;
  std::size_t limit_;
  duration stall_limit_;
  deadline stalls_at_ = deadline::max();
  std::error_code error_;
  // Held by a write that waits, so that no other bytes get in before or among its own.
  semaphore write_turn_{1};
  // Held while the sink is in use.
  semaphore sink_turn_{1};
  // Set while there are bytes to send, a sink to flush, or an error to report.
  event has_work_;
  // The next batch will probably be as large, so its block need not grow step by step.
  std::uint32_t last_batch_size_ = 0;
  bool finished_ = false;
};

}  // namespace evloom::streams
