#pragma once

#include <coroutine>
#include <optional>
#include <string_view>
#include <utility>

#include "evloom/detail/operation.hpp"

namespace evloom {

template <class T = void>
class task;

namespace detail {

// A block's alignment follows from its size, and clang does not pad a frame to its alignment.
constexpr std::size_t padded_frame(std::size_t size) noexcept {
#ifdef __clang__
  constexpr std::size_t assured_alignment = 64;
  return (size + assured_alignment - 1) / assured_alignment * assured_alignment;
#else
  return size;
#endif
}

class name_request {
 public:
  explicit name_request(std::string_view name) noexcept : name_(name) {}

 private:
  friend promise_base;
  std::string_view name_;
};

class EVLOOM_API promise_base {
 public:
  static void* operator new(std::size_t size) { return allocate_frame(padded_frame(size)); }
  static void operator delete(void* frame, std::size_t size) noexcept {
    free_frame(frame, padded_frame(size));
  }

  class first_suspension : public std::suspend_always {
   public:
    explicit first_suspension(promise_base& promise) noexcept : promise_(&promise) {}
    void await_suspend(std::coroutine_handle<> real) const noexcept {
      promise_->misplacement = static_cast<std::uint16_t>(
          static_cast<char*>(promise_->frame.address()) - static_cast<char*>(real.address()));
    }

   private:
    promise_base* promise_;
  };

  first_suspension initial_suspend(const char* in_function = __builtin_FUNCTION(),
                                   const char* in_file = __builtin_FILE(),
                                   int on_line = __builtin_LINE()) noexcept {
    function = in_function;
    file = in_file;
    line = -on_line;
    return first_suspension(*this);
  }
  std::suspend_always final_suspend() const noexcept { return {}; }
  void unhandled_exception() const noexcept;

  // Answers with a bool: on symmetric transfer, g++ 12 overflows the stack unless it optimises.
  template <class Operation>
  class awaiter {
   public:
    explicit awaiter(Operation& child) noexcept : awaited_(&child) {}
    bool await_ready() const noexcept { return false; }
    bool await_suspend(std::coroutine_handle<>) const noexcept {
      return suspends_parent(*awaited_);
    }
    typename Operation::value_type await_resume() const { return awaited_->take_result(); }

   private:
    Operation* awaited_;
  };

  template <class Operation>
  auto await_transform(Operation&& operation, const char* in_function = __builtin_FUNCTION(),
                       const char* in_file = __builtin_FILE(),
                       int on_line = __builtin_LINE()) noexcept {
    static_assert(awaitable<std::remove_cvref_t<Operation>>,
                  "evloom: a task can await only tasks and evloom's own operations. Wrap "
                  "another library's in lowlevel::from_awaiter.");
    static_assert(!std::is_reference_v<Operation>,
                  "evloom: await an operation in the expression that makes it. If all that it "
                  "refers to is still alive, write co_await std::move(name).");
    function = in_function;
    file = in_file;
    line = on_line;
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it never sees a promise being made.
    static_cast<detail::operation&>(operation).parent = owner;
    return awaiter<std::remove_cvref_t<Operation>>(operation);
  }

  std::suspend_never await_transform(name_request&& wanted, const char* in_file = __builtin_FILE(),
                                     int on_line = __builtin_LINE()) {
    file = in_file;
    line = on_line;
    rename(wanted.name_);
    return {};
  }

  void rename(std::string_view name);
  // Starts `child`, whose parent is a task.
  static bool suspends_parent(operation& child) noexcept;

  fallible* owner = nullptr;
  operation* awaited = nullptr;
  std::coroutine_handle<> frame;
  // The latest co_await, for the task dump. Until the first, `line` is the function's, negated.
  const char* function = nullptr;
  const char* file = nullptr;
  int line = 0;
  // If a coroutine declares no variable and awaits in a condition, g++ 12.2 puts the condition's
  // flag at the very start of the frame. `frame` then points this many bytes past the real start.
  std::uint16_t misplacement = 0;
  enum extra : std::uint8_t { named = 1, watched = 2 };
  std::uint8_t extras = 0;
  // What it awaited was cancelled, so the coroutine will never go on.
  bool abandoned = false;
};

class EVLOOM_API task_base : public fallible {
 public:
  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  operation* next_child(operation* previous) noexcept override;
  std::string label() const override;
  void add_facts(operation_facts& facts) const noexcept override;

 protected:
  explicit task_base(promise_base& promise) noexcept : promise_(&promise) {}
  task_base(task_base&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  ~task_base() {
    if (promise_ != nullptr) destroy_frame();
  }

  [[noreturn]] static void throw_missing_return();

 private:
  friend promise_base;
  phase resume() noexcept;
  phase end(phase outcome) noexcept;
  void destroy_frame() noexcept;

  promise_base* promise_;
};

// The value is kept outside the frame, so that the frame and its parameters go as the task ends.
template <class T>
class valued_task : public task_base {
 public:
  struct returning_promise : promise_base {
    template <std::convertible_to<T> U = T>
    void return_value(U&& value) {
      static_cast<valued_task*>(owner)->value_.emplace(std::forward<U>(value));
    }
  };

  T take_result() {
    rethrow_failure();
    if (!value_) throw_missing_return();
    return std::move(*value_);
  }

 protected:
  using task_base::task_base;
  valued_task(valued_task&& other) noexcept : task_base(std::move(other)) {}
  ~valued_task() = default;

 private:
  std::optional<T> value_;
};

template <>
class valued_task<void> : public task_base {
 public:
  struct returning_promise : promise_base {
    void return_void() const noexcept {}
  };

  void take_result() const { rethrow_failure(); }

 protected:
  using task_base::task_base;
  valued_task(valued_task&&) noexcept = default;
  ~valued_task() = default;
};

class EVLOOM_API yield_operation final : public operation {
 public:
  using value_type = void;
  void take_result() const noexcept {}
  phase on_start() noexcept override;
  std::string label() const override;
};

}  // namespace detail

// A coroutine that gives a T. It does nothing until it is awaited, which consumes it.
//
// A cancelled task does not return from the co_await that it is in: its locals are destroyed, as
// if by an exception that cannot be caught. If the awaited operation had already finished, the task
// receives its result and is cancelled at the next co_await.
template <class T>
class [[nodiscard]] task final : public detail::valued_task<T> {
  static_assert(!std::is_reference_v<T>, "evloom: a task gives a value; return a pointer instead");

 public:
  using value_type = T;

  struct promise_type : detail::valued_task<T>::returning_promise {
    task get_return_object() noexcept {
      this->frame = std::coroutine_handle<promise_type>::from_promise(*this);
      return task(*this);
    }
  };

  task(task&&) noexcept = default;

  [[deprecated("use scope::cancel, scope::spawn_with_handle or a time limit")]] void cancel(
      detail::cancellation level) noexcept {
    this->request_cancel(level);
  }

 private:
  explicit task(promise_type& promise) noexcept : detail::valued_task<T>(promise) {}
};

// Lets the loop poll and other tasks run before this one goes on.
[[nodiscard]] inline detail::yield_operation yield() noexcept { return {}; }

namespace this_task {

// Awaiting it gives the task a copy of `name`, for the task dump and the evloom command. It does
// not suspend, and a cancelled task goes on past it.
[[nodiscard]] inline detail::name_request set_name(std::string_view name) noexcept {
  return detail::name_request(name);
}

}  // namespace this_task
}  // namespace evloom
