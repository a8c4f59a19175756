#include "scheduler.hpp"

#include <evx.h>

#include <cstdio>

#include "engine.hpp"
#include "thread_pool.hpp"
#include "virtual_clock.hpp"

namespace evloom::detail {
namespace {

struct thread_loops {
  scheduler* running;
  scheduler* newest;
};

__attribute__((tls_model("initial-exec"))) constinit thread_local thread_loops this_thread{};

template <class Watcher>
scheduler& owner_of(Watcher* watcher) noexcept {
  return *static_cast<scheduler*>(watcher->data);
}

struct ev_loop* new_native_loop(unsigned flags) {
  struct ev_loop* made = ev_loop_new(flags);
  if (made == nullptr) std::rethrow_exception(last_loop_error(nullptr));
  return made;
}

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

scheduler::scheduler(loop& handle, struct ev_loop* adopted, const loop_options& options)
    : handle_(handle),
      options_(options),
      native_(adopted != nullptr ? adopted : new_native_loop(options.flags)),
      owns_native_(adopted == nullptr) {
  turn_request_.cb = [](struct ev_loop*, ev_check* fed, int) { owner_of(fed).take_turn([] {}); };
  failure_request_.cb = [](struct ev_loop*, ev_check* fed, int) {
    scheduler& self = owner_of(fed);
    if (self.run_depth_ == 0) return self.rethrow_failure();
    if (self.failure_) self.break_native();
  };
  stay_awake_.cb = [](struct ev_loop*, ev_idle*, int) {};
  after_poll_.cb = [](struct ev_loop* native, ev_check* check, int) {
    scheduler& self = owner_of(check);
    self.take_turn([&] { self.ready_.append(self.deferred_); });
    if (!self.deferred_.empty()) return;
    ev_idle_stop(native, &self.stay_awake_);
    ev_check_stop(native, check);
  };
  returns_arrived_.cb = [](struct ev_loop*, ev_async* async, int) {
    owner_of(async).take_returns();
  };
  turn_request_.data = failure_request_.data = after_poll_.data = returns_arrived_.data = this;
  // At the lowest priority it does not displace the program's own idle watchers.
  ev_set_priority(&stay_awake_, EV_MINPRI);

  // Started once and for all, since a later start could find no descriptor left.
  ev_async_start(native_, &returns_arrived_);
  if (returns_arrived_.active == 0) {
    const std::exception_ptr refusal = last_loop_error(native_);
    ev_async_stop(native_, &returns_arrived_);
    if (owns_native_) ev_loop_destroy(native_);
    std::rethrow_exception(refusal);
  }
  ev_unref(native_);

  older_ = std::exchange(this_thread.newest, this);
  if (older_ == nullptr) start_caching_frames();
}

scheduler::~scheduler() {
  // A cleanup watcher may spawn a task, and a task may make a watcher.
  for (unwind(spawned_); !residents.alone(); unwind(spawned_)) {
    auto* each = static_cast<resident*>(residents.after());
    each->unlink();
    each->on_loop_end(owns_native_);
  }
  abandon_inherited_pool();
  pool_.reset();
  ring_.reset();
  ev_idle_stop(native_, &stay_awake_);
  ev_check_stop(native_, &after_poll_);
  ev_ref(native_);
  ev_async_stop(native_, &returns_arrived_);
  ev_clear_pending(native_, &turn_request_);
  ev_clear_pending(native_, &failure_request_);
  if (owns_native_) ev_loop_destroy(native_);
  if (failure_) report_unreceived(failure_);

  scheduler** place = &this_thread.newest;
  while (*place != nullptr && *place != this) place = &(*place)->older_;
  if (*place != nullptr) *place = older_;
  if (this_thread.newest == nullptr) stop_caching_frames();
}

scheduler* scheduler::current() noexcept {
  return this_thread.running != nullptr ? this_thread.running : this_thread.newest;
}

void scheduler::schedule(operation* parent, operation& child, cancellation inherited) noexcept {
  child.host = this;
  child.parent = parent;
  child.pressure = inherited;
  child.state = phase::queued;
  enqueue(child);
}

void scheduler::defer(operation& ready) noexcept {
  deferred_.push(ready);
  ev_idle_start(native_, &stay_awake_);
  ev_check_start(native_, &after_poll_);
}

void scheduler::run_ready() noexcept {
  scheduler* const outer = std::exchange(this_thread.running, this);
  budget = full_budget;
  while (operation* ready = ready_.pop()) {
    if (budget-- <= 0) {
      defer(*ready);
      deferred_.append(ready_);
      break;
    }
    advance(*ready);
  }
  this_thread.running = outer;
  in_turn_ = false;
}

void scheduler::enter_run() const {
  if (run_depth_ != 0 || in_turn_) {
    throw std::logic_error("evloom: loop::run was called from inside the same loop");
  }
}

void scheduler::run_native() noexcept {
  scheduler* const outer = std::exchange(this_thread.running, this);
  run_depth_ = ev_depth(native_) + 1;
  broken_ = stuck_ = false;
  try {
    const bool has_watchers = ev_run(native_, 0) != 0;
    if (!has_watchers && !broken_ && (root_ != nullptr || spawned_.live())) stuck_ = true;
  } catch (...) {
    merge_failure(failure_, std::current_exception());
  }
  run_depth_ = 0;
  this_thread.running = outer;
}

void scheduler::break_native() noexcept {
  broken_ = true;
  // From inside an ev_run that a C callback has nested, one level would not be enough.
  ev_break(native_, ev_depth(native_) > run_depth_ && run_depth_ != 0 ? EVBREAK_ALL : EVBREAK_ONE);
}

void scheduler::stop() noexcept { break_native(); }

bool scheduler::give_up() noexcept {
  if (run_depth_ == 0) return false;
  stuck_ = true;
  break_native();
  return true;
}

void scheduler::note_deadlock() noexcept {
  try {
    throw deadlock("evloom: deadlock: nothing can wake the loop\n" + dump());
  } catch (...) {
    merge_failure(failure_, std::current_exception());
  }
}

void scheduler::unwind(operation& root) noexcept {
  unwinding_ = true;
  root.cancel(cancellation::requested);
  // An operation that has finished still owes its parent the news.
  while (&root == &spawned_ ? spawned_.live() : root_ != nullptr) {
    run_native();
    if (stuck_) root.cancel(cancellation::forced);
  }
  unwinding_ = false;
}

void scheduler::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void scheduler::run() {
  enter_run();
  run_native();
  if (stuck_) {
    note_deadlock();
    unwind(spawned_);
  }
  rethrow_failure();
}

void scheduler::run_to_end(operation& root) {
  enter_run();
  root_ = &root;
  schedule(&root_anchor_, root, cancellation::none);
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

phase scheduler::anchor::on_child_end(operation& child) noexcept {
  if (ends_run_) {
    host->root_ = nullptr;
  } else if (child.state == phase::failed) {
    host->fail(std::exchange(static_cast<fallible&>(child).failure, nullptr));
  }
  if ((ends_run_ || host->unwinding_) && host->run_depth_ != 0) host->break_native();
  return phase::running;
}

void scheduler::spawn(scope_child* child) noexcept {
  if (!spawned_.live()) spawned_anchor_.launch(spawned_, cancellation::none);
  spawned_.add(child);
}

void scheduler::fail(std::exception_ptr failure) noexcept {
  merge_failure(failure_, std::move(failure));
  if (run_depth_ != 0) return break_native();
  ev_feed_event(native_, &failure_request_, EV_CUSTOM);
}

std::string scheduler::dump() const {
  std::string text;
  if (root_ != nullptr) dump_tree(*root_, text);
  dump_tree(const_cast<root_scope&>(spawned_), text);
  return text;
}

void scheduler::expect_return() noexcept {
  if (expected_returns_++ == 0) ev_ref(native_);
}

void scheduler::forget_return() noexcept {
  if (--expected_returns_ == 0) ev_unref(native_);
}

void scheduler::post_return(operation& returned) noexcept {
  // Sending under the lock keeps the loop from taking this last return and going away meanwhile.
  const std::lock_guard held(returns_mutex_);
  const bool first = returns_.empty();
  returns_.push(returned);
  if (first) ev_async_send(native_, &returns_arrived_);
}

void scheduler::take_returns() noexcept {
  operation_queue arrived;
  {
    const std::lock_guard held(returns_mutex_);
    arrived.append(returns_);
  }
  take_turn([&] {
    while (operation* returned = arrived.pop()) {
      returned->on_return();
      forget_return();
    }
  });
}

bool scheduler::can_be_woken() const noexcept {
  struct search {
    const void* ignored;
    int types;
  } found{expected_returns_ == 0 ? &returns_arrived_ : nullptr, 0};
  const auto note = [](void* context, const evx_watcher_info* info) {
    auto& so_far = *static_cast<search*>(context);
    if (info->watcher != so_far.ignored) so_far.types |= info->type;
  };
  evx_walk(native_, note, &found);
  return (found.types & (EV_IO | EV_SIGNAL | EV_CHILD | EV_STAT | EV_ASYNC | EV_EMBED)) != 0;
}

io_engine& scheduler::choose_engine() noexcept {
  if (options_.engine == evloom::engine::io_uring) ring_ = make_ring_engine(*this);
  engine_ = ring_ != nullptr ? ring_.get() : &readiness_engine();
  return *engine_;
}

bool scheduler::insist_on_readiness() noexcept {
  if (ring_ == nullptr) engine_ = &readiness_engine();
  return ring_ == nullptr;
}

void scheduler::abandon_inherited_pool() noexcept {
  if (pool_ == nullptr || !pool_->is_inherited()) return;
  [[maybe_unused]] const thread_pool* const abandoned = pool_.release();
}

thread_pool& scheduler::pool() {
  abandon_inherited_pool();
  if (pool_ == nullptr) pool_ = std::make_unique<thread_pool>(options_.pool_threads);
  return *pool_;
}

void scheduler::use_virtual_time(duration patience) {
  insist_on_readiness();
  virtual_clock_ = std::make_unique<virtual_clock>(*this, patience);
}

double scheduler::seconds_now() const noexcept {
  return virtual_clock_ != nullptr ? virtual_clock_->exact_time() : evx_monotonic_time(native_);
}

loop_clock::time_point scheduler::now() const noexcept {
  // The clock is never negative, so this rounds to nearest.
  const double nanoseconds = clamp_seconds(seconds_now()) * 1e9 + 0.5;
  return loop_clock::time_point(loop_clock::duration(static_cast<loop_clock::rep>(nanoseconds)));
}

void scheduler::note_reached(double deadline) noexcept {
  if (virtual_clock_ != nullptr) virtual_clock_->note_reached(deadline);
}

}  // namespace evloom::detail
