// Starting, ending, cancelling and describing the tree of operations, and its main node, the task.
#include <cstdio>

#include "evloom/task.hpp"
#include "scheduler.hpp"

namespace evloom::detail {
namespace {

bool may_start(const operation& fresh) noexcept {
  return !fresh.cancelling() || (fresh.shielded && fresh.pressure != cancellation::forced);
}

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

// Visits the live operations, parents first, without recursion. `visit` says whether to descend.
template <class Visit>
void walk(operation& root, Visit visit) {
  if (!root.live() || !visit(root, 0) || root.state == phase::queued) return;
  operation* parent = &root;
  operation* child = nullptr;
  for (std::size_t depth = 1; depth != 0;) {
    child = parent->next_child(child);
    if (child == nullptr) {
      child = std::exchange(parent, parent->parent);
      --depth;
    } else if (child->live() && visit(*child, depth) && child->state == phase::running) {
      parent = std::exchange(child, nullptr);
      ++depth;
    }
  }
}

}  // namespace

phase operation::launch(operation& child, cancellation inherited) noexcept {
  child.host = host;
  child.parent = this;
  child.pressure = inherited;
  if (!may_start(child)) return child.state = phase::cancelled;
  scheduler& owner = *host;
  if (owner.start_depth == scheduler::deepest_start) {
    owner.schedule(this, child, inherited);
    return phase::running;
  }
  child.state = phase::running;
  ++owner.start_depth;
  const phase outcome = child.on_start();
  --owner.start_depth;
  if (outcome != phase::running) child.state = outcome;
  return outcome;
}

void operation::finish(phase outcome) noexcept {
  state = outcome;
  host->enqueue(*this);
}

void operation::cancel(cancellation level) noexcept {
  walk(*this, [level](operation& each, std::size_t) {
    if (each.pressure >= level) return false;
    each.pressure = level;
    return each.state == phase::running && each.on_cancel();
  });
}

void operation::expect_return() noexcept { host->expect_return(); }
void operation::forget_return() noexcept { host->forget_return(); }
void operation::post_return() noexcept { host->post_return(*this); }

void advance(operation& ready) noexcept {
  operation* ended = &ready;
  phase outcome = ready.state;
  if (outcome == phase::queued) {
    ready.state = phase::running;
    outcome = may_start(ready) ? ready.on_start() : phase::cancelled;
  }
  while (outcome != phase::running) {
    ended->state = outcome;
    operation* const parent = ended->parent;
    outcome = parent->on_child_end(*ended);
    ended = parent;
  }
}

void dump_tree(operation& root, std::string& text) {
  constexpr std::size_t widest_indent = 40;
  // The indent of the children of the operation that was last seen at each depth.
  std::vector<std::size_t> indents{0};
  walk(root, [&](operation& each, std::size_t depth) {
    std::string line = each.label();
    if (each.state == phase::queued) line = "task that has not started";
    const std::size_t indent = indents[depth];
    indents.resize(depth + 1);
    indents.push_back(line.empty() ? indent : std::min(indent + 1, widest_indent));
    if (line.empty()) return true;
    for (char& letter : line) {
      if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') letter = '?';
    }
    text.append(2 * indent, ' ').append(line).append(each.cancelling() ? " (cancelling)\n" : "\n");
    return true;
  });
}

void fallible::add_failure(std::exception_ptr another) noexcept {
  merge_failure(failure, std::move(another));
}

void fallible::inherit_failure(operation& child) noexcept {
  if (child.state != phase::failed) return;
  add_failure(std::exchange(static_cast<fallible&>(child).failure, nullptr));
}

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
  scheduler& host = *owner->host;
  if (--host.budget <= 0) {
    host.enqueue(child);
    return true;
  }
  promise.awaited = nullptr;
  return false;
}

phase task_base::on_start() noexcept {
  if (promise_ == nullptr || promise_->owner != nullptr) {
    failure = std::make_exception_ptr(std::logic_error("evloom: a task was awaited twice"));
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
  if (!keeps_frame) destroy_frame_of(*std::exchange(promise_, nullptr));
  return outcome;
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
  host->defer(*this);
  return phase::running;
}

std::string yield_operation::label() const { return "yield"; }

}  // namespace evloom::detail
