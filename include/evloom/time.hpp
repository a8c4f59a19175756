// Sleeping and time limits. Delays count from the moment at which they are awaited.
#pragma once

#include <ev.h>

#include <chrono>

#include "evloom/detail/link.hpp"
#include "evloom/lowlevel/operation.hpp"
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

class timers;

// Expires after its deadline, once the loop has served all that was ready by then.
class EVLOOM_API timer : private link, private ev_timer {
 protected:
  explicit timer(duration delay) noexcept : ev_timer(), seconds_(delay.count()), relative_(true) {}
  explicit timer(deadline end) noexcept
      : ev_timer(), seconds_(end.time_since_epoch().count()), relative_(false) {}
  timer(timer&& other) noexcept
      : ev_timer(), seconds_(other.seconds_), relative_(other.relative_) {}
  ~timer() = default;

  // `refusal` is set if the loop could not keep the timer.
  virtual void on_expiry(std::exception_ptr refusal) noexcept = 0;

 private:
  friend timers;

  double seconds_;
  bool relative_;
};

class EVLOOM_API sleep_operation final : public lowlevel::operation<>, private timer {
 public:
  explicit sleep_operation(duration delay) noexcept : timer(delay) {}
  explicit sleep_operation(deadline end) noexcept : timer(end) {}

 private:
  void start() noexcept override;
  void cancel() noexcept override;
  std::string describe() const override;
  void add_facts(operation_facts& facts) const noexcept override;
  void on_expiry(std::exception_ptr refusal) noexcept override;
};

class EVLOOM_API time_limit : public fallible, private timer {
 public:
  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;
  void add_facts(operation_facts& facts) const noexcept override;

 protected:
  explicit time_limit(duration delay) noexcept : timer(delay) {}
  explicit time_limit(deadline end) noexcept : timer(end) {}
  time_limit(time_limit&&) noexcept = default;
  ~time_limit() = default;

 private:
  void on_expiry(std::exception_ptr refusal) noexcept override;
  phase outcome_after(operation& child) noexcept;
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
using result_of = typename as_result<typename Operation::value_type>::type;

template <class Operation>
result_of<Operation> result_unless_cancelled(Operation& ended, errc reason) {
  if (!is_done(ended)) return reason;
  if constexpr (std::is_void_v<typename Operation::value_type>) {
    ended.take_result();
    return {};
  } else {
    return ended.take_result();
  }
}

template <class Operation>
class [[nodiscard]] limited_operation final : public time_limit {
 public:
  using value_type = result_of<Operation>;

  template <class Limit>
  limited_operation(Limit limit, Operation&& inner) : time_limit(limit), inner_(std::move(inner)) {}

  value_type take_result() {
    rethrow_failure();
    return result_unless_cancelled(inner_, errc::timed_out);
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
