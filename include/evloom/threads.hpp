// Blocking work off the loop, and one loop for each core.
#pragma once

#include <optional>

#include "evloom/detail/call.hpp"
#include "evloom/detail/job.hpp"
#include "evloom/lowlevel/operation.hpp"
#include "evloom/task.hpp"

namespace evloom {
namespace detail {

class EVLOOM_API pool_operation : public lowlevel::operation<>, private job {
 protected:
  pool_operation() noexcept = default;
  pool_operation(pool_operation&&) noexcept = default;
  ~pool_operation() = default;
  virtual void call() = 0;

 private:
  void start() override;
  void cancel() noexcept override;
  std::string describe() const override;
  void work() noexcept override;
  void hand_back() noexcept override;
};

template <class Call>
class [[nodiscard]] pool_call final : public pool_operation {
 public:
  using value_type = std::remove_cvref_t<decltype(std::declval<Call&>()())>;
  static_assert(!awaitable<value_type>, "evloom: in_thread runs a plain function, not a task");

  explicit pool_call(Call&& call) : call_(std::move(call)) {}
  pool_call(pool_call&& other) noexcept(std::is_nothrow_move_constructible_v<Call>)
      : call_(std::move(other.call_)) {}

  value_type take_result() {
    rethrow_failure();
    if constexpr (!std::is_void_v<value_type>) return std::move(*value_);
  }

 private:
  void call() override {
    if constexpr (std::is_void_v<value_type>) {
      call_();
    } else {
      value_.emplace(call_());
    }
  }

  Call call_;
  std::optional<non_void<value_type>> value_;
};

class EVLOOM_API team_operation : public fallible {
 public:
  using value_type = void;
  void take_result() const { rethrow_failure(); }

  phase on_start() noexcept override;
  bool on_cancel() noexcept override;
  void on_return() noexcept override;
  std::string label() const override;

 protected:
  explicit team_operation(std::size_t count) noexcept : count_(count) {}
  team_operation(team_operation&&) noexcept = default;
  ~team_operation() = default;
  virtual task<> run_member(std::size_t index) const = 0;

 private:
  struct team;

  std::size_t count_;
  team* team_ = nullptr;
};

template <class Call>
class [[nodiscard]] team_call final : public team_operation {
 public:
  team_call(std::size_t count, Call&& call) : team_operation(count), call_(std::move(call)) {}

 private:
  task<> run_member(std::size_t index) const override { co_await call_.call_shared(index); }

  Call call_;
};

}  // namespace detail

// Calls function(arguments...) on the loop's pool, and gives its result or its exception.
// Cancelling withdraws a call that has not begun, and waits for one that has.
template <class Function, class... Arguments>
[[nodiscard]] auto in_thread(Function&& function, Arguments&&... arguments) {
  detail::refuse_owning_temporaries<Function, Arguments...>();
  static_assert(detail::can_store<Function, Arguments...>());
  using stored = detail::call_for<Function, Arguments...>;
  return detail::pool_call<stored>(stored(std::in_place, std::forward<Function>(function),
                                          std::forward<Arguments>(arguments)...));
}

// Starts `count` threads, each with a loop that runs the task function(index, arguments...), and
// waits for them. They share one constant copy of the arguments; std::ref passes a reference.
// Cancelling it, or an exception in one thread, cancels the task in every thread.
template <class Function, class... Arguments>
[[nodiscard]] auto on_threads(std::size_t count, Function&& function, Arguments&&... arguments) {
  detail::refuse_owning_temporaries<Function, Arguments...>();
  static_assert(detail::can_store<Function, Arguments...>());
  using stored = detail::call_for<Function, Arguments...>;
  return detail::team_call<stored>(count, stored(std::in_place, std::forward<Function>(function),
                                                 std::forward<Arguments>(arguments)...));
}

// How many cores this thread may run on.
EVLOOM_API std::size_t core_count() noexcept;

}  // namespace evloom
