// Lines, records and copying, over any stream.
#pragma once

#include <string_view>

#include "evloom/lowlevel/pooled_buffer.hpp"
#include "evloom/stream.hpp"
#include "evloom/task.hpp"

namespace evloom {

class buffered_reader;
class connection;
class file;

namespace detail {

// Not a class derived from these, which may have a read_some or a write_some of its own.
template <class Stream>
concept plain_descriptor = std::same_as<Stream, byte_stream> || std::same_as<Stream, connection> ||
    std::same_as<Stream, file>;

template <class Stream>
concept flushable = requires(Stream& sink) {
  { sink.flush() } -> awaitable_of<result<void>>;
};

template <class Stream>
concept announces_input = requires(Stream& source) {
  { source.until_readable() } -> awaitable_of<result<void>>;
};

class descriptor_copy;
EVLOOM_API task<result<std::uint64_t>> copy_to_descriptor(buffered_reader& from, byte_stream& to);

}  // namespace detail

// Reads ahead from a stream, which must outlive it. Whatever has been received and not yet given
// out stays in the reader after an error or a cancellation, so a read can be tried again.
//
// The views that it gives are valid until the next read. One task reads at a time; another gets
// errc::busy. While it is empty and waits on a descriptor, or on a stream with until_readable, it
// holds no memory.
class EVLOOM_API buffered_reader {
 public:
  // `limit` bounds a line, an exact count and read_to_end. Past it they give errc::too_long.
  template <readable_stream Stream>
  explicit buffered_reader(Stream& source, std::size_t limit = 65536) noexcept : limit_(limit) {
    if constexpr (detail::plain_descriptor<Stream>) {
      source_ = static_cast<byte_stream*>(&source);
    } else {
      source_ = &source;
      fill_from_layer_ = fill_from<Stream>;
    }
  }
  buffered_reader(const buffered_reader&) = delete;
  buffered_reader& operator=(const buffered_reader&) = delete;

  // The next line, without its "\n" or "\r\n". The last line needs no ending.
  task<result<std::string_view>> read_line();
  // What comes before `delimiter`, which has 1 to 256 bytes and is dropped. Gives errc::truncated
  // if the stream ends after some bytes but before a delimiter.
  task<result<std::string_view>> read_until(std::string_view delimiter);
  // Gives errc::truncated if the stream ends after some of the bytes.
  task<result<std::string_view>> read_exactly(std::size_t count);
  task<result<std::string_view>> read_to_end();
  task<result<std::size_t>> read_some(mutable_buffer buffer);

  // For a parser of your own: read more, look at what there is, and drop what was used.
  task<result<void>> fill() {
    return fill_from_layer_ != nullptr ? fill_from_layer_(*this) : fill_from_descriptor();
  }
  std::string_view buffered() const noexcept {
    return {reinterpret_cast<const char*>(storage_.data()) + begin_, end_ - begin_};
  }
  void consume(std::size_t count) noexcept {
    begin_ += count < end_ - begin_ ? count : end_ - begin_;
  }

 private:
  friend detail::descriptor_copy;

  // One read from the source. An empty reader gives up its memory as this begins.
  class EVLOOM_API filling {
   public:
    explicit filling(buffered_reader& reader) noexcept;
    filling(const filling&) = delete;
    filling& operator=(const filling&) = delete;
    ~filling();

    // Why the read must not happen, if so.
    result<void> permission() const noexcept;
    mutable_buffer make_room();
    detail::io_operation<std::size_t> read_descriptor();
    result<void> finish(const result<std::size_t>& count) noexcept;

   private:
    // Null if another read is in progress.
    buffered_reader* reader_;
  };

  template <class Stream>
  static task<result<void>> fill_from(buffered_reader& self) {
    filling read(self);
    if (!read.permission()) co_return read.permission();
    Stream& source = *static_cast<Stream*>(self.source_);
    // A class derived from a descriptor inherits until_readable, which knows nothing of its
    // buffers.
    if constexpr (detail::announces_input<Stream> && !std::derived_from<Stream, byte_stream>) {
      if (self.buffered().empty()) {
        const result<void> ready = co_await source.until_readable();
        if (!ready) co_return ready;
      }
    }
    const result<std::size_t> count = co_await source.read_some(read.make_room());
    co_return read.finish(count);
  }

  task<result<void>> fill_from_descriptor();
  std::size_t wanted_capacity() const noexcept;
  std::string_view take(std::size_t count) noexcept;

  // A byte_stream, unless there is a layer.
  void* source_;
  task<result<void>> (*fill_from_layer_)(buffered_reader&) = nullptr;
  std::size_t limit_;
  lowlevel::pooled_buffer storage_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool filling_ = false;
  // The last read was large, so the next gets a large buffer.
  bool streaming_ = false;
  // Room past the limit for all but the last byte of the longest delimiter so far.
  std::uint8_t slack_ = 1;
};

namespace detail {

template <class Stream>
task<result<std::uint64_t>> copy_to_layer(buffered_reader& from, Stream& to) {
  for (std::uint64_t total = 0;;) {
    if (from.buffered().empty()) {
      if constexpr (flushable<Stream>) {
        const result<void> flushed = co_await to.flush();
        if (!flushed) co_return flushed.error();
      }
      const result<void> filled = co_await from.fill();
      if (filled.error() == errc::end_of_stream) co_return total;
      if (!filled) co_return filled.error();
    }
    const result<std::size_t> written = co_await to.write_some(from.buffered());
    if (!written) co_return written.error();
    from.consume(*written);
    total += *written;
  }
}

}  // namespace detail

// Copies to the end of `from`, and gives the number of bytes. It flushes `to` before each wait for
// more, and does not close it. It takes a reader so that, after an error or a cancellation, exactly
// the unwritten bytes are left in it. Between sockets and pipes, bulk data stays in the kernel.
template <writable_stream Stream>
task<result<std::uint64_t>> copy(buffered_reader& from, Stream& to) {
  if constexpr (detail::plain_descriptor<Stream>) {
    return detail::copy_to_descriptor(from, to);
  } else {
    return detail::copy_to_layer(from, to);
  }
}

}  // namespace evloom
