// Views of bytes. They own nothing: the memory must last until the operation has ended.
#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>

namespace evloom {
namespace detail {

template <class T>
concept byte_like = std::same_as<T, std::byte> || std::same_as<T, char> ||
    std::same_as<T, unsigned char> || std::same_as<T, signed char> || std::same_as<T, char8_t>;

template <class Range>
using element_of = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

template <class T>
concept c_string_of_unknown_size =
    std::same_as<T, const char*> || std::same_as<T, char*> || std::same_as<T, char[]>;

constexpr std::string_view before_terminator(std::string_view text) noexcept {
  return text.substr(0, text.find('\0'));
}

}  // namespace detail

// Bytes to read into: any array, vector, string or span of bytes or characters.
class mutable_buffer {
 public:
  mutable_buffer() noexcept = default;
  mutable_buffer(void* data, std::size_t size) noexcept
      : data_(static_cast<std::byte*>(data)), size_(size) {}

  template <class Range>
  requires detail::byte_like<detail::element_of<Range>>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): copying this way is the same.
  mutable_buffer(Range&& range)
  noexcept : mutable_buffer(std::data(range), std::size(range)) {}

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// Bytes to write: the same, or a C string without its terminator.
class const_buffer {
 public:
  const_buffer() noexcept = default;
  const_buffer(const void* data, std::size_t size) noexcept
      : data_(static_cast<const std::byte*>(data)), size_(size) {}

  template <detail::c_string_of_unknown_size Text>
  const_buffer(const Text& text) noexcept : const_buffer(std::string_view(text)) {}

  // An array may lack the terminator.
  template <std::size_t Size>
  const_buffer(const char (&text)[Size]) noexcept
      : const_buffer(detail::before_terminator({text, Size})) {}

  template <std::size_t Size>
  const_buffer(char (&)[Size]) {
    static_assert(Size == 0,
                  "evloom: an array of char might be a C string or be full of data. Pass {array, "
                  "size} or a std::string_view.");
  }

  template <class Range>
  requires(detail::byte_like<std::remove_const_t<detail::element_of<const Range>>> &&
           !std::same_as<std::remove_extent_t<Range>, char>) const_buffer(const Range& range)
  noexcept : const_buffer(std::data(range), std::size(range)) {}

  const std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

 private:
  const std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace evloom
