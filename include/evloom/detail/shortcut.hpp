// Operations that need no coroutine frame when they can end at once.
#pragma once

#include <optional>
#include <utility>

#include "evloom/result.hpp"
#include "evloom/task.hpp"

namespace evloom::detail {

class [[nodiscard]] success_operation final : public operation {
 public:
  using value_type = result<void>;
  value_type take_result() const noexcept { return {}; }
  phase on_start() noexcept override { return phase::done; }
  std::string label() const override { return {}; }
};

// Gives what `step.attempt()` returns, unless that is empty: then it runs the task `step.wait()`.
template <class T, class Step>
class [[nodiscard]] shortcut final : public fallible {
 public:
  using value_type = T;
  explicit shortcut(Step step) noexcept : step_(step) {}

  T take_result() {
    if (at_once_) return std::move(*at_once_);
    rethrow_failure();
    return waiting_->take_result();
  }

  phase on_start() noexcept override {
    at_once_ = step_.attempt();
    if (at_once_) return phase::done;
    try {
      waiting_.emplace(step_.wait());
    } catch (...) {
      add_failure(std::current_exception());
      return phase::failed;
    }
    return launch(*waiting_, pressure) == phase::running ? phase::running : on_child_end(*waiting_);
  }

  phase on_child_end(operation& child) noexcept override {
    inherit_failure(child);
    return child.state;
  }

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr && waiting_ ? &*waiting_ : nullptr;
  }

  std::string label() const override { return {}; }

 private:
  Step step_;
  std::optional<T> at_once_;
  std::optional<task<T>> waiting_;
};

}  // namespace evloom::detail
