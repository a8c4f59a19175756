// An awaitable of your own.
//
//   awaited --> start() --+----------------------+--> finish | fail
//                         '--> cancel(), once ---+--> finish | fail | finish_cancelled
//
// Exactly one of the three endings is called, from inside start or cancel or at any later time.
// The object stays where it is until then, and the task that awaits it never runs inside the call.
#pragma once

#include <optional>
#include <utility>

#include "evloom/detail/operation.hpp"

namespace evloom {

class loop;

namespace detail {

class EVLOOM_API leaf_operation : public fallible {
 public:
  phase on_start() noexcept final;
  bool on_cancel() noexcept final;
  void on_return() noexcept final;
  std::string label() const final { return describe(); }

 protected:
  leaf_operation() noexcept = default;
  leaf_operation(leaf_operation&&) noexcept = default;
  ~leaf_operation() = default;

  // Begins the work. If it throws, the operation has failed and nothing else may end it.
  virtual void start() = 0;
  // Asks to end early. Without an override, a cancelled task waits for the ordinary end.
  virtual void cancel() noexcept {}
  // What the task dump shows.
  virtual std::string describe() const { return "operation"; }

  // The co_await throws.
  void fail(std::exception_ptr thrown) noexcept {
    failure = std::move(thrown);
    end(phase::failed);
  }
  // Only after cancel: the operation has had no effect, and the task ends at this co_await.
  void finish_cancelled() noexcept { end(phase::cancelled); }

  // Call it in start, before any other thread knows of the operation. Any thread may then end it,
  // and the loop stays alive until one has. cancel may still come just after that ending.
  void expect_other_thread() noexcept;
  // The same for work that ends by itself, during which a test_loop's time stands still.
  void expect_other_threads_work() noexcept;

  // From start on.
  loop& owning_loop() const noexcept;

  void end(phase outcome) noexcept {
    outcome_ = outcome;
    if (route_ != route::start_returns) announce_end();
  }

 private:
  // How the news of the end reaches the parent.
  enum class route : std::uint8_t { start_returns, queue, mailbox, mailbox_after_work };

  void announce_end() noexcept;
  void leave_mailbox() noexcept;

  phase outcome_ = phase::running;
  route route_ = route::start_returns;
  bool told_to_cancel_ = false;
};

class EVLOOM_API cancel_catcher_base : public fallible {
 public:
  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;

 protected:
  cancel_catcher_base() noexcept { always_starts = true; }
  cancel_catcher_base(cancel_catcher_base&&) noexcept = default;
  ~cancel_catcher_base() = default;
};

template <class Operation>
class [[nodiscard]] cancel_catcher final : public cancel_catcher_base {
 public:
  using value_type = std::optional<stored_value<Operation>>;
  explicit cancel_catcher(Operation&& inner) : inner_(std::move(inner)) {}

  value_type take_result() {
    rethrow_failure();
    return is_done(inner_) ? value_type(std::in_place, take_stored(inner_)) : value_type();
  }

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr ? &inner_ : nullptr;
  }

 private:
  Operation inner_;
};

}  // namespace detail

namespace lowlevel {

// Derive from it and override start and cancel. The class must be movable until it is awaited.
template <class T = void>
class operation : public detail::leaf_operation {
 public:
  using value_type = T;

  T take_result() {
    rethrow_failure();
    return std::move(*value_);
  }

 protected:
  operation() noexcept = default;
  operation(operation&& other) noexcept : leaf_operation(std::move(other)) {}
  ~operation() = default;

  // The co_await gives `value`, even after cancel.
  void finish(T value) noexcept {
    try {
      value_.emplace(std::move(value));
    } catch (...) {
      return fail(std::current_exception());
    }
    end(detail::phase::done);
  }

 private:
  std::optional<T> value_;
};

template <>
class operation<void> : public detail::leaf_operation {
 public:
  using value_type = void;
  void take_result() const { rethrow_failure(); }

 protected:
  operation() noexcept = default;
  operation(operation&&) noexcept = default;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): it only shares the name.
  ~operation() = default;

  void finish() noexcept { end(detail::phase::done); }
};

// Gives the operation's value in an optional, which is empty if it was cancelled. The task then
// goes on until its next co_await, so that it can return what it has already done.
template <awaitable Operation>
[[nodiscard]] auto catch_cancel(Operation inner) {
  return detail::cancel_catcher<Operation>(std::move(inner));
}

}  // namespace lowlevel
}  // namespace evloom
