// A stream in memory, which a test can narrow, cut, damage and watch byte by byte.
#pragma once

#include <algorithm>
#include <cstring>
#include <evloom/evloom.hpp>
#include <evloom/streams.hpp>
#include <string>

namespace evloom {

// One direction.
struct memory_pipe {
  static constexpr std::size_t never = std::string::npos;

  std::size_t capacity = 65536;
  // The reader sees the end after this many bytes, and the rest vanish.
  std::size_t cut_at = never;
  // The writer waits for ever after this many bytes.
  std::size_t stall_at = never;
  std::size_t damage_at = never;
  std::error_code write_error{};

  std::string bytes{};
  std::size_t total = 0;
  std::size_t writes = 0;
  bool finished = false;
  event readable{};
  event writable{};
  // Set by each write.
  event moved{};

  std::size_t room() const noexcept {
    return std::min(capacity - std::min(capacity, bytes.size()), stall_at - total);
  }
};

class memory_stream {
 public:
  memory_stream(memory_pipe& in, memory_pipe& out) noexcept : in_(&in), out_(&out) {}

  task<result<std::size_t>> read_some(mutable_buffer buffer) {
    if (buffer.size() == 0) co_return 0;
    while (in_->bytes.empty()) {
      if (in_->finished || in_->total >= in_->cut_at) co_return errc::end_of_stream;
      in_->readable.reset();
      co_await in_->readable.wait();
    }
    const std::size_t count =
        in_->bytes.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    in_->bytes.erase(0, count);
    in_->writable.set();
    co_return count;
  }

  task<result<std::size_t>> write_some(const_buffer buffer) {
    if (buffer.size() == 0) co_return 0;
    while (out_->room() == 0 && !out_->write_error) {
      out_->writable.reset();
      co_await out_->writable.wait();
    }
    if (out_->write_error) co_return out_->write_error;
    const std::size_t count = std::min(buffer.size(), out_->room());
    const std::size_t kept = std::min(count, out_->cut_at - std::min(out_->cut_at, out_->total));
    out_->bytes.append(reinterpret_cast<const char*>(buffer.data()), kept);
    if (out_->damage_at >= out_->total && out_->damage_at - out_->total < kept) {
      out_->bytes[out_->bytes.size() - kept + out_->damage_at - out_->total] ^= 1;
    }
    out_->total += count;
    ++out_->writes;
    out_->readable.set();
    out_->moved.set();
    co_return count;
  }

  task<result<void>> write_all(const_buffer buffer) {
    std::size_t written = 0;
    co_return co_await streams::write_all(*this, buffer, written);
  }

  task<result<void>> finish_writing() {
    close();
    co_return result<void>();
  }

  void close() noexcept {
    out_->finished = true;
    out_->readable.set();
  }

 private:
  memory_pipe* in_;
  memory_pipe* out_;
};

struct memory_link {
  memory_pipe up{};
  memory_pipe down{};
  memory_stream client{down, up};
  memory_stream server{up, down};
};

}  // namespace evloom
