#include "runtime/runner.hpp"

#include <cstdio>

#include "runtime/ready_queue.hpp"
#include "task/failures.hpp"
#include "task/tree.hpp"

namespace evloom::detail {
namespace {

void report_unreceived(const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& known) {
    std::fprintf(stderr, "evloom: while a loop was being destroyed: %s\n", known.what());
  } catch (...) {
    std::fputs("evloom: while a loop was being destroyed: unknown exception\n", stderr);
  }
}

}  // namespace

runner::anchor::anchor(runner& owner, bool ends_run) noexcept : owner_(owner), ends_run_(ends_run) {
  runs_on = owner.parts_.ready;
}

runner::runner(loop_parts& parts) noexcept
    : parts_(parts), watch_(parts.native, *parts.ready, root_, spawned_) {
  failure_request_.data = this;
  failure_request_.cb = [](struct ev_loop*, ev_check* fed, int) {
    auto& self = owner_of<runner>(fed);
    if (self.run_depth_ == 0) return self.rethrow_failure();
    if (self.failure_) self.stop();
  };
}

runner::~runner() {
  ev_clear_pending(parts_.native, &failure_request_);
  if (failure_) report_unreceived(failure_);
}

void runner::enter_run() const {
  if (run_depth_ != 0 || parts_.ready->in_turn()) {
    throw std::logic_error("evloom: loop::run was called from inside the same loop");
  }
}

void runner::run_native() noexcept {
  const running_here running(parts_);
  run_depth_ = ev_depth(parts_.native) + 1;
  stopped_ = stuck_ = false;
  try {
    const bool has_watchers = ev_run(parts_.native, 0) != 0;
    if (!has_watchers && !stopped_ && (root_ != nullptr || spawned_.live())) stuck_ = true;
  } catch (...) {
    merge_failure(failure_, std::current_exception());
  }
  run_depth_ = 0;
}

void runner::stop() noexcept {
  stopped_ = true;
  // From inside an ev_run that a C callback has nested, one level would not be enough.
  ev_break(parts_.native,
           ev_depth(parts_.native) > run_depth_ && run_depth_ != 0 ? EVBREAK_ALL : EVBREAK_ONE);
}

bool runner::give_up() noexcept {
  if (run_depth_ == 0) return false;
  stuck_ = true;
  stop();
  return true;
}

void runner::note_deadlock() noexcept {
  try {
    throw deadlock("evloom: deadlock: nothing can wake the loop\n" + dump());
  } catch (...) {
    merge_failure(failure_, std::current_exception());
  }
}

void runner::unwind(operation& root) noexcept {
  unwinding_ = true;
  root.request_cancel();
  // An operation that has finished still owes its parent the news.
  while (&root == &spawned_ ? spawned_.live() : root_ != nullptr) {
    run_native();
    if (stuck_) root.request_cancel(cancellation::forced);
  }
  unwinding_ = false;
}

void runner::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void runner::run() {
  enter_run();
  run_native();
  if (stuck_) {
    note_deadlock();
    unwind(spawned_);
  }
  rethrow_failure();
}

void runner::run_to_end(operation& root) {
  enter_run();
  root_ = &root;
  parts_.ready->schedule(&root_anchor_, root, cancellation::none);
  run_native();
  if (root_ != nullptr) {
    if (stuck_) note_deadlock();
    unwind(root);
  }
  if (failure_ && root.state == phase::failed) {
    merge_failure(failure_, static_cast<fallible&>(root).failure);
  }
  rethrow_failure();
  if (root.state == phase::cancelled) {
    throw std::system_error(std::make_error_code(std::errc::operation_canceled),
                            "evloom: the loop was stopped");
  }
}

phase runner::anchor::on_child_end(operation& child) noexcept {
  if (ends_run_) {
    owner_.root_ = nullptr;
  } else if (child.state == phase::failed) {
    owner_.fail(std::exchange(static_cast<fallible&>(child).failure, nullptr));
  }
  if ((ends_run_ || owner_.unwinding_) && owner_.run_depth_ != 0) owner_.stop();
  return phase::running;
}

void runner::spawn(scope_child* child) noexcept {
  if (!spawned_.live()) spawned_anchor_.launch(spawned_, cancellation::none);
  spawned_.add(child);
}

void runner::fail(std::exception_ptr failure) noexcept {
  merge_failure(failure_, std::move(failure));
  if (run_depth_ != 0) return stop();
  ev_feed_event(parts_.native, &failure_request_, EV_CUSTOM);
}

std::string runner::dump(bool fold) const {
  std::string text;
  if (root_ != nullptr) dump_tree(*root_, text, fold);
  dump_tree(const_cast<root_scope&>(spawned_), text, fold);
  return text;
}

}  // namespace evloom::detail
