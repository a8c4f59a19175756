// What sockets, pipes and files have in common.
#pragma once

#include <span>

#include "evloom/buffer.hpp"
#include "evloom/detail/descriptor.hpp"

namespace evloom {

// The laws of a stream, which stream_laws::check tests:
//
// 1. A cancelled read has consumed nothing that a later read will not give.
// 2. A cancelled write_some has written nothing. A layer that has committed bytes, as to a record,
//    gives their count (see lowlevel::catch_cancel), and sends them later.
// 3. A layer may hold bytes back only until flush. Whatever waits for the peer flushes first.
//
// A stream may also have flush(), finish_writing(), until_readable() and write_all(buffer,
// written), which give result<void>. The functions in streams.hpp do without them where they are
// missing.
template <class Stream>
concept readable_stream = requires(Stream& stream, mutable_buffer buffer) {
  { stream.read_some(buffer) } -> awaitable_of<result<std::size_t>>;
};

template <class Stream>
concept writable_stream = requires(Stream& stream, const_buffer buffer) {
  { stream.write_some(buffer) } -> awaitable_of<result<std::size_t>>;
  { stream.write_all(buffer) } -> awaitable_of<result<void>>;
};

template <class Stream>
concept stream = readable_stream<Stream> && writable_stream<Stream>;

// A stream on a descriptor, with close, is_open and native. Tasks that read, or write, at the same
// time take turns, so the bytes of two write_all calls never mix. No write raises SIGPIPE.
class EVLOOM_API byte_stream : public detail::descriptor {
 public:
  using descriptor::descriptor;

  // Takes ownership of a pipe, terminal, socket or file, and leaves its flags alone. It is closed
  // even if this fails.
  static result<byte_stream> adopt(int descriptor) noexcept;

  // Gives the count, which is 0 only for an empty buffer. The end is errc::end_of_stream.
  // If it is cancelled, nothing was read.
  [[nodiscard]] auto read_some(mutable_buffer buffer) noexcept {
    return detail::io_operation<std::size_t>(state_, detail::io_kind::read_some, buffer.data(),
                                             buffer.size());
  }

  // Gives the count. If it is cancelled, nothing was written.
  [[nodiscard]] auto write_some(const_buffer buffer) noexcept {
    return detail::io_operation<std::size_t>(state_, detail::io_kind::write_some, buffer.data(),
                                             buffer.size());
  }

  // If it fails or is cancelled, any number of the first bytes may have been written.
  [[nodiscard]] auto write_all(const_buffer buffer) noexcept {
    return detail::io_operation<void>(state_, detail::io_kind::write_all, buffer.data(),
                                      buffer.size());
  }

  // The same for several buffers, in as few system calls as possible.
  [[nodiscard]] auto write_all(std::span<const const_buffer> buffers) noexcept {
    return detail::io_operation<void>(state_, detail::io_kind::write_gathered, buffers.data(),
                                      buffers.size());
  }

  // These two set `written` to the number of bytes that went, however they end.
  [[nodiscard]] auto write_all(const_buffer buffer, std::size_t& written) noexcept {
    return detail::io_operation<void, detail::counted_write>(state_, detail::io_kind::write_all,
                                                             buffer.data(), buffer.size(), written);
  }
  [[nodiscard]] auto write_all(std::span<const const_buffer> buffers,
                               std::size_t& written) noexcept {
    return detail::io_operation<void, detail::counted_write>(
        state_, detail::io_kind::write_gathered, buffers.data(), buffers.size(), written);
  }

  // Waits, without a buffer, until read_some has something to give. Gives result<void>.
  [[nodiscard]] auto until_readable() noexcept {
    return detail::io_operation<void>(state_, detail::io_kind::until_readable, nullptr, 0);
  }
};

struct pipe_ends {
  byte_stream reader;
  byte_stream writer;
};

EVLOOM_API result<pipe_ends> make_pipe() noexcept;

// Duplicates of the process's standard descriptors.
EVLOOM_API result<byte_stream> standard_input() noexcept;
EVLOOM_API result<byte_stream> standard_output() noexcept;
EVLOOM_API result<byte_stream> standard_error() noexcept;

}  // namespace evloom
