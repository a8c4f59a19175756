// The tree's main node: a coroutine.
#include "evloom/task.hpp"

#include <cstdio>
#include <stdexcept>

#include "task/executor.hpp"
#include "task/outline.hpp"
#include "task/watch.hpp"

namespace evloom::detail {
namespace {

enum class entry_point { resume, destroy };

// A frame begins with pointers to its two functions, which take the frame's real address.
void call(const promise_base& promise, entry_point which) noexcept {
  void* const header = promise.frame.address();
  const auto function = static_cast<void (**)(void*)>(header)[static_cast<int>(which)];
  function(static_cast<char*>(header) - promise.misplacement);
}

// With &&, g++ reads both in one wide load, which has to wait for a new frame's narrow stores.
bool is_plain(const promise_base& promise) noexcept {
  return (promise.misplacement | promise.extras) == 0;
}

[[gnu::noinline]] void resume_in_general(const promise_base& promise) noexcept {
  if ((promise.extras & promise_base::watched) == 0) return call(promise, entry_point::resume);
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only a watch sets that bit.
  watched_step step(*promise.owner->runs_on->watch, promise);
  call(promise, entry_point::resume);
  step.note_suspension();
}

[[gnu::noinline]] void destroy_in_general(const promise_base& promise) noexcept {
  if (promise.extras == 0) return call(promise, entry_point::destroy);
  executor& host = *promise.owner->runs_on;
  // It outlives the frame, whose destructors run under that name.
  const auto name = host.names.extract(&promise);
  if ((promise.extras & promise_base::watched) == 0) return call(promise, entry_point::destroy);
  host.watch->note_end();
  if (promise.frame.done()) return call(promise, entry_point::destroy);
  // A cancelled task's locals are destroyed only now.
  const watched_step step(*host.watch, promise);
  call(promise, entry_point::destroy);
}

void resume_frame_of(const promise_base& promise) noexcept {
  if (!is_plain(promise)) return resume_in_general(promise);
  promise.frame.resume();
}

void destroy_frame_of(const promise_base& promise) noexcept {
  if (!is_plain(promise)) return destroy_in_general(promise);
  promise.frame.destroy();
}

}  // namespace

void promise_base::unhandled_exception() const noexcept {
  owner->failure = std::current_exception();
}

void promise_base::rename(std::string_view name) {
  executor& host = *owner->runs_on;
  const std::string& kept = host.names.insert_or_assign(this, std::string(name)).first->second;
  extras |= named;
  if ((extras & watched) != 0) host.watch->note_name(*this, kept);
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
  if (runs_on->watch != nullptr) [[unlikely]] {
    promise_->extras |= promise_base::watched;
    runs_on->watch->note_start(*promise_);
  }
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
  if (promise_ == nullptr) return "task that is running";
  using probe::node_kind;
  return outline::task_text(
      promise_->awaited != nullptr ? node_kind::waiting_task : node_kind::running_task,
      promise_->function, promise_->file, promise_->line);
}

void task_base::add_facts(operation_facts& facts) const noexcept { facts.coroutine = promise_; }

phase yield_operation::on_start() noexcept {
  state = phase::done;
  runs_on->defer(*this);
  return phase::running;
}

std::string yield_operation::label() const { return "yield"; }

}  // namespace evloom::detail
