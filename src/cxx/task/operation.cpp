// Starting, ending and cancelling the operations in a tree.
#include "task/executor.hpp"
#include "task/failures.hpp"
#include "task/tree.hpp"

namespace evloom::detail {
namespace {

bool may_start(const operation& fresh) noexcept {
  return !fresh.cancelling() || (fresh.always_starts && fresh.pressure != cancellation::forced);
}

}  // namespace

phase operation::launch(operation& child, cancellation inherited) noexcept {
  child.runs_on = runs_on;
  child.parent = this;
  child.pressure = inherited;
  if (!may_start(child)) return child.state = phase::cancelled;
  executor& owner = *runs_on;
  if (owner.start_depth == executor::deepest_start) {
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

void operation::end_as(phase outcome) noexcept {
  state = outcome;
  runs_on->enqueue(*this);
}

void operation::request_cancel(cancellation level) noexcept {
  walk(*this, [level](operation& each, std::size_t) {
    if (each.pressure >= level) return false;
    each.pressure = level;
    return each.state == phase::running && each.on_cancel();
  });
}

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

void fallible::add_failure(std::exception_ptr another) noexcept {
  merge_failure(failure, std::move(another));
}

void fallible::inherit_failure(operation& child) noexcept {
  if (child.state != phase::failed) return;
  add_failure(std::exchange(static_cast<fallible&>(child).failure, nullptr));
}

}  // namespace evloom::detail
