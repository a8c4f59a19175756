// One type for every stream.
#pragma once

#include <functional>
#include <utility>

#include "evloom/streams/generic.hpp"

namespace evloom {
namespace streams {
class any_stream;
}

namespace detail {

template <class Stream>
concept half_stream = readable_stream<Stream> || writable_stream<Stream>;

struct stream_functions {
  task<result<std::size_t>> (*read_some)(void*, mutable_buffer);
  task<result<void>> (*until_readable)(void*);
  task<result<std::size_t>> (*write_some)(void*, const_buffer);
  task<result<void>> (*write_all)(void*, const_buffer, std::size_t* written);
  task<result<void>> (*flush)(void*);
  task<result<void>> (*finish_writing)(void*);
  byte_stream* (*plain)(void*) noexcept;
  void (*release)(void*) noexcept;
};

EVLOOM_API extern const stream_functions closed_stream_functions;

template <class T>
task<result<T>> failing_task(std::error_code error) {
  co_return error;
}

template <class Stream, bool Owned>
struct erased_stream {
  static Stream& self(void* object) noexcept { return *static_cast<Stream*>(object); }

  template <class T>
  static task<result<T>> unsupported() {
    return failing_task<T>(std::make_error_code(std::errc::operation_not_supported));
  }

  static task<result<std::size_t>> read_some(void* object, mutable_buffer buffer) {
    if constexpr (readable_stream<Stream>) {
      return detail::as_task(self(object).read_some(buffer));
    } else {
      return unsupported<std::size_t>();
    }
  }

  static task<result<void>> until_readable(void* object) {
    if constexpr (announces_input<Stream> && !extends_descriptor<Stream>) {
      return detail::as_task(self(object).until_readable());
    } else {
      return detail::as_task(success_operation());
    }
  }

  static task<result<std::size_t>> write_some(void* object, const_buffer buffer) {
    if constexpr (writable_stream<Stream>) {
      return detail::as_task(self(object).write_some(buffer));
    } else {
      return unsupported<std::size_t>();
    }
  }

  static task<result<void>> write_all(void* object, const_buffer buffer, std::size_t* written) {
    if constexpr (writable_stream<Stream>) {
      if (written == nullptr) return detail::as_task(self(object).write_all(buffer));
      return detail::as_task(streams::write_all(self(object), buffer, *written));
    } else {
      return unsupported<void>();
    }
  }

  static task<result<void>> flush(void* object) {
    if constexpr (writable_stream<Stream>) {
      return detail::as_task(streams::flush(self(object)));
    } else {
      return detail::as_task(success_operation());
    }
  }

  static task<result<void>> finish_writing(void* object) {
    if constexpr (writable_stream<Stream>) {
      return streams::finish_writing(self(object));
    } else {
      return unsupported<void>();
    }
  }

  static byte_stream* plain(void* object) noexcept {
    if constexpr (plain_descriptor<Stream>) {
      return &self(object);
    } else if constexpr (std::same_as<Stream, streams::any_stream>) {
      return self(object).as_byte_stream();
    } else {
      return nullptr;
    }
  }

  static void release(void* object) noexcept {
    if constexpr (Owned) delete &self(object);
  }

  static constexpr stream_functions functions{read_some, until_readable, write_some, write_all,
                                              flush,     finish_writing, plain,      release};
};

}  // namespace detail

namespace streams {

// Owns a stream that is moved into it, or refers to one that is given with std::ref. A direction
// that the stream lacks gives std::errc::operation_not_supported.
class any_stream {
 public:
  // Closed, as it is after a move: operations give errc::closed.
  any_stream() noexcept = default;

  template <class Stream>
  requires(!std::same_as<std::remove_cvref_t<Stream>, any_stream> &&
           detail::half_stream<std::remove_cvref_t<Stream>>)
      // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint excludes any_stream.
      any_stream(Stream&& owned) {
    if constexpr (std::is_reference_v<Stream>) {
      static_assert(!std::is_reference_v<Stream>,
                    "evloom: hand the stream over with std::move, or lend it with std::ref");
    } else {
      object_ = new Stream(std::forward<Stream>(owned));
      functions_ = &detail::erased_stream<Stream, true>::functions;
    }
  }

  template <detail::half_stream Stream>
  any_stream(const std::reference_wrapper<Stream>& lent) noexcept
      : object_(&lent.get()), functions_(&detail::erased_stream<Stream, false>::functions) {}

  // For std::ref of an any_stream, whose conversion to a reference would otherwise be preferred.
  template <detail::half_stream Stream>
  any_stream(std::reference_wrapper<Stream>&& lent) noexcept : any_stream(std::as_const(lent)) {}

  any_stream(any_stream&& other) noexcept { swap(other); }
  any_stream& operator=(any_stream&& other) noexcept {
    any_stream(std::move(other)).swap(*this);
    return *this;
  }
  ~any_stream() { functions_->release(object_); }

  task<result<std::size_t>> read_some(mutable_buffer buffer) {
    return functions_->read_some(object_, buffer);
  }
  // Ends at once if the stream has no such member.
  task<result<void>> until_readable() { return functions_->until_readable(object_); }

  task<result<std::size_t>> write_some(const_buffer buffer) {
    return functions_->write_some(object_, buffer);
  }
  task<result<void>> write_all(const_buffer buffer) {
    return functions_->write_all(object_, buffer, nullptr);
  }
  task<result<void>> write_all(const_buffer buffer, std::size_t& written) {
    written = 0;
    return functions_->write_all(object_, buffer, &written);
  }
  task<result<void>> flush() { return functions_->flush(object_); }
  task<result<void>> finish_writing() { return functions_->finish_writing(object_); }

  // The connection, pipe or file inside, for a layer to use directly. Null for any other stream.
  byte_stream* as_byte_stream() const noexcept { return functions_->plain(object_); }

 private:
  void swap(any_stream& other) noexcept {
    std::swap(object_, other.object_);
    std::swap(functions_, other.functions_);
  }

  void* object_ = nullptr;
  const detail::stream_functions* functions_ = &detail::closed_stream_functions;
};

}  // namespace streams
}  // namespace evloom
