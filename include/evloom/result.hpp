// Operating errors are values; exceptions are for what the caller cannot go on from.
#pragma once

#include <concepts>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "evloom/detail/export.hpp"

namespace evloom {

// The library's own errors. The system's compare equal to std::errc values.
enum class errc {
  end_of_stream = 1,
  truncated,
  too_long,
  closed,
  full,
  empty,
  busy,
  missing_port,
  bad_port,
  bad_host,
  missing_brackets,
  unexpected_scheme,
  bad_path,
  not_numeric,
  host_not_found,
  resolver_failed,
  // Also equal to std::errc::timed_out.
  timed_out,
  no_value,
  // These two are also equal to std::errc::permission_denied.
  outside_directory,
  not_a_regular_file,
  // Also equal to std::errc::no_such_file_or_directory.
  missing_working_directory,
};

EVLOOM_API const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(errc error) noexcept {
  return {static_cast<int>(error), error_category()};
}

}  // namespace evloom

template <>
struct std::is_error_code_enum<evloom::errc> : std::true_type {};

namespace evloom {
namespace detail {

struct failure_merger;

// A null category means success, so that succeeding calls nothing.
class EVLOOM_API result_status {
 public:
  result_status() noexcept = default;
  // The empty code is success, as it is in what error() and std::from_chars return.
  result_status(std::error_code error) noexcept
      : category_(error ? &error.category() : nullptr), code_(error.value()) {}
  result_status(errc error) noexcept : result_status(make_error_code(error)) {}
  result_status(std::errc error) noexcept : result_status(std::make_error_code(error)) {}

  bool has_value() const noexcept { return category_ == nullptr; }
  explicit operator bool() const noexcept { return has_value(); }

  // The empty code if there is no error.
  std::error_code error() const noexcept {
    return has_value() ? std::error_code() : std::error_code(code_, *category_);
  }

  // For a result that needs a value in order to succeed.
  result_status or_no_value() const noexcept { return has_value() ? errc::no_value : *this; }

 protected:
  [[noreturn]] void throw_error(std::string_view context) const;

 private:
  const std::error_category* category_ = nullptr;
  int code_ = 0;
};

template <class T>
concept error_like =
    std::same_as<T, std::error_code> || std::same_as<T, errc> || std::same_as<T, std::errc>;

}  // namespace detail

// A T or an error, shaped like std::expected<T, std::error_code>. Every way of reaching the value
// throws std::system_error if there is none; `context` goes at the front of its message.
template <class T = void>
class [[nodiscard]] result : public detail::result_status {
  static_assert(!detail::error_like<T>, "evloom: use result<void> for an error alone");

 public:
  using value_type = T;

  template <detail::error_like Error>
  result(Error error) noexcept : result_status(result_status(error).or_no_value()) {}

  template <class U = T>
  requires(std::convertible_to<U, T> && !detail::error_like<std::remove_cvref_t<U>> &&
           !std::same_as<std::remove_cvref_t<U>, result>)
      // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint excludes result.
      result(U&& value)
      : value_(std::in_place, std::forward<U>(value)) {}

  T& value(std::string_view context = {}) & {
    if (!value_) throw_error(context);
    return *value_;
  }
  const T& value(std::string_view context = {}) const& {
    if (!value_) throw_error(context);
    return *value_;
  }
  // By value, so that `for (auto& x : f().value())` does not dangle.
  T value(std::string_view context = {}) && { return std::move(value(context)); }

  T value_or(T fallback) const& {
    if (value_) return *value_;
    return fallback;
  }
  T value_or(T fallback) && { return value_ ? std::move(*value_) : std::move(fallback); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  std::optional<T> value_;
};

template <>
class [[nodiscard]] result<void> : public detail::result_status {
 public:
  using value_type = void;
  using result_status::result_status;

  result() noexcept = default;

  void value(std::string_view context = {}) const {
    if (!has_value()) throw_error(context);
  }
};

namespace detail {
template <class T>
concept is_result = std::derived_from<T, result_status>;
}

// Thrown in place of a single exception when several tasks under one parent have failed.
class EVLOOM_API failure_group : public std::runtime_error {
 public:
  explicit failure_group(std::vector<std::exception_ptr> failures);
  ~failure_group() override;

  // In the order in which they happened. None is itself a group.
  const std::vector<std::exception_ptr>& failures() const noexcept { return failures_; }

 private:
  friend detail::failure_merger;

  std::vector<std::exception_ptr> failures_;
};

// Thrown by loop::run when tasks wait and nothing can wake them. what() holds the task dump.
class EVLOOM_API deadlock : public std::logic_error {
 public:
  using logic_error::logic_error;
  ~deadlock() override;
};

}  // namespace evloom
