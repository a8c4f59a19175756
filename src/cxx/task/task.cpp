// The tree's main node: a coroutine.
#include "evloom/task.hpp"

#include <cstdio>
#include <stdexcept>

#include "task/executor.hpp"

namespace evloom::detail {
namespace {

enum class entry_point { resume, destroy };

// A frame begins with pointers to its two functions, which take the frame's real address.
void call_misplaced(const promise_base& promise, entry_point which) noexcept {
  void* const header = promise.frame.address();
  const auto function = static_cast<void (**)(void*)>(header)[static_cast<int>(which)];
  function(static_cast<char*>(header) - promise.misplacement);
}

void resume_frame_of(const promise_base& promise) noexcept {
  if (promise.misplacement != 0) return call_misplaced(promise, entry_point::resume);
  promise.frame.resume();
}

void destroy_frame_of(const promise_base& promise) noexcept {
  if (promise.misplacement != 0) return call_misplaced(promise, entry_point::destroy);
  promise.frame.destroy();
}

}  // namespace

void promise_base::unhandled_exception() const noexcept {
  owner->failure = std::current_exception();
}

bool promise_base::suspends_parent(operation& child) noexcept {
  auto* const owner = static_cast<task_base*>(child.parent);
  promise_base& promise = *owner->promise_;
  promise.awaited = &child;
  const phase outcome = owner->launch(child, owner->pressure);
  if (outcome == phase::running) return true;
  if (outcome == phase::cancelled) return promise.abandoned = true;
  executor& host = *owner->runs_on;
  if (--host.budget <= 0) {
    host.enqueue(child);
    return true;
  }
  promise.awaited = nullptr;
  return false;
}

phase task_base::on_start() noexcept {
  if (promise_ == nullptr || promise_->owner != nullptr) {
    try {
      throw std::logic_error("evloom: a task was awaited twice");
    } catch (...) {
      failure = std::current_exception();
    }
    return phase::failed;
  }
  promise_->owner = this;
  return resume();
}

phase task_base::on_child_end(operation& child) noexcept {
  promise_->awaited = nullptr;
  return child.state == phase::cancelled ? end(phase::cancelled) : resume();
}

phase task_base::resume() noexcept {
  resume_frame_of(*promise_);
  if (promise_->frame.done()) return end(failure ? phase::failed : phase::done);
  return promise_->abandoned ? end(phase::cancelled) : phase::running;
}

phase task_base::end(phase outcome) noexcept {
  // Cleared first, because a local's destructor may cancel this task's scope.
  destroy_frame_of(*std::exchange(promise_, nullptr));
  return outcome;
}

void task_base::throw_missing_return() {
  throw std::logic_error("evloom: a task that gives a value ended without co_return");
}

void task_base::destroy_frame() noexcept {
  if (live()) {
    std::fputs("evloom: a task was destroyed while it was being awaited\n", stderr);
    std::terminate();
  }
  destroy_frame_of(*promise_);
}

operation* task_base::next_child(operation* previous) noexcept {
  return previous == nullptr && promise_ != nullptr ? promise_->awaited : nullptr;
}

std::string task_base::label() const {
  if (promise_ == nullptr || promise_->file == nullptr) return "task that is running";
  const std::string_view path = promise_->file;
  const std::string_view function = promise_->function;
  std::string text = "task ";
  text.append(function.empty() || function == "operator()" ? "(lambda)" : function);
  text.append(promise_->awaited != nullptr ? " at " : ", running after ");
  return text.append(path.substr(path.rfind('/') + 1)) + ':' + std::to_string(promise_->line);
}

phase yield_operation::on_start() noexcept {
  state = phase::done;
  runs_on->defer(*this);
  return phase::running;
}

std::string yield_operation::label() const { return "yield"; }

}  // namespace evloom::detail
