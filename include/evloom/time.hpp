// Sleeping and time limits. Delays count from the moment at which they are awaited.
#pragma once

#include <ev.h>

#include <chrono>

#include "evloom/detail/operation.hpp"
#include "evloom/result.hpp"

namespace evloom {

// Every std::chrono duration converts to this, without overflow.
using duration = std::chrono::duration<double>;

// The clock of this thread's loop: the steady clock, unless the loop runs on virtual time.
struct EVLOOM_API loop_clock {
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<loop_clock>;
  static constexpr bool is_steady = true;

  static time_point now() noexcept;
};

// Every time point of loop_clock converts to this.
using deadline = std::chrono::time_point<loop_clock, duration>;

namespace detail {

// A sleep if it has no child, and otherwise a limit on the child's time.
class EVLOOM_API timed_operation : public fallible {
 public:
  phase on_start() noexcept override;
  bool on_cancel() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;

 protected:
  explicit timed_operation(duration delay) noexcept : seconds_(delay.count()), relative_(true) {}
  explicit timed_operation(deadline end) noexcept
      : seconds_(end.time_since_epoch().count()), relative_(false) {}
  timed_operation(timed_operation&& other) noexcept
      : seconds_(other.seconds_), relative_(other.relative_) {}
  ~timed_operation() = default;

 private:
  static void on_timer(struct ev_loop* loop, ev_timer* timer, int events) noexcept;
  phase outcome_after(operation& child) noexcept;

  ev_timer timer_{};
  double seconds_;
  bool relative_;
  bool limits_child_ = false;
};

class [[nodiscard]] sleep_operation final : public timed_operation {
 public:
  using value_type = void;
  explicit sleep_operation(duration delay) noexcept : timed_operation(delay) {}
  explicit sleep_operation(deadline end) noexcept : timed_operation(end) {}
  void take_result() const { rethrow_failure(); }
};

template <class T>
struct as_result {
  using type = result<T>;
};
template <class T>
struct as_result<result<T>> {
  using type = result<T>;
};

template <class Operation>
class [[nodiscard]] limited_operation final : public timed_operation {
 public:
  using value_type = typename as_result<typename Operation::value_type>::type;

  template <class Limit>
  limited_operation(Limit limit, Operation&& inner)
      : timed_operation(limit), inner_(std::move(inner)) {}

  value_type take_result() {
    rethrow_failure();
    if (inner_.state != phase::done) return errc::timed_out;
    if constexpr (std::is_void_v<typename Operation::value_type>) {
      inner_.take_result();
      return {};
    } else {
      return inner_.take_result();
    }
  }

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr ? &inner_ : nullptr;
  }

 private:
  Operation inner_;
};

}  // namespace detail

[[nodiscard]] inline auto sleep_for(duration delay) noexcept {
  return detail::sleep_operation(delay);
}

[[nodiscard]] inline auto sleep_until(deadline end) noexcept {
  return detail::sleep_operation(end);
}

// Cancels `operation` when the time is up, and then gives errc::timed_out. An operation that
// finishes even so keeps its result. A T becomes a result<T>; a result<T> stays one.
template <awaitable Operation>
[[nodiscard]] auto with_timeout(duration limit, Operation operation) {
  return detail::limited_operation<Operation>(limit, std::move(operation));
}

template <awaitable Operation>
[[nodiscard]] auto with_deadline(deadline end, Operation operation) {
  return detail::limited_operation<Operation>(end, std::move(operation));
}

}  // namespace evloom
