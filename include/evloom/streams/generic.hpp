// The optional members of a stream, as functions that work whether it has them or not.
#pragma once

#include "evloom/detail/shortcut.hpp"
#include "evloom/reader.hpp"

// g++ warns of the frames of these coroutines for a stream in an unnamed namespace.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace evloom::streams {

// Passes on whatever the stream holds back. If it is cancelled, the rest is still held.
template <writable_stream Stream>
[[nodiscard]] auto flush(Stream& sink) {
  if constexpr (detail::flushable<Stream>) {
    return sink.flush();
  } else {
    return detail::success_operation();
  }
}

// Flushes, and lets the peer read the end of the stream. A pipe or a file has no other way to say
// so than to close. A stream that has none gives std::errc::operation_not_supported.
template <writable_stream Stream>
task<result<void>> finish_writing(Stream& sink) {
  constexpr bool has_member = requires { sink.finish_writing(); };
  // A class derived from a descriptor may inherit a member that knows nothing of its flush.
  if constexpr (!has_member || std::derived_from<Stream, byte_stream>) {
    const result<void> flushed = co_await streams::flush(sink);
    if (!flushed) co_return flushed;
  }
  if constexpr (has_member) {
    co_return co_await sink.finish_writing();
  } else if constexpr (std::derived_from<Stream, byte_stream>) {
    sink.close();
    co_return result<void>();
  } else {
    co_return std::errc::operation_not_supported;
  }
}

}  // namespace evloom::streams

namespace evloom::detail {

// The members that such a class inherits would go round its own read_some and write_some.
template <class Stream>
concept extends_descriptor = std::derived_from<Stream, byte_stream> && !plain_descriptor<Stream>;

template <class Stream>
task<result<void>> write_in_pieces(Stream& sink, const_buffer buffer, std::size_t& written) {
  for (written = 0; written < buffer.size();) {
    const const_buffer rest(buffer.data() + written, buffer.size() - written);
    const result<std::size_t> count = co_await sink.write_some(rest);
    if (!count) co_return count.error();
    if (*count == 0) co_return std::errc::io_error;
    written += *count;
  }
  co_return result<void>();
}

template <class T>
task<result<T>> as_task(task<result<T>> same) noexcept {
  return same;
}

template <class Operation>
task<typename Operation::value_type> as_task(Operation operation) {
  co_return co_await std::move(operation);
}

}  // namespace evloom::detail

#pragma GCC diagnostic pop

namespace evloom::streams {

// However it ends, `written` is then the number of bytes that the stream has taken.
template <writable_stream Stream>
[[nodiscard]] auto write_all(Stream& sink, const_buffer buffer, std::size_t& written) {
  // An operation that is cancelled before its start runs no code.
  written = 0;
  if constexpr (!detail::extends_descriptor<Stream> &&
                requires { sink.write_all(buffer, written); }) {
    return sink.write_all(buffer, written);
  } else {
    return detail::write_in_pieces(sink, buffer, written);
  }
}

}  // namespace evloom::streams
