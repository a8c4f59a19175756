// All that the tree of operations knows of its loop.
#pragma once

#include <map>
#include <string>

#include "task/operation_queue.hpp"

namespace evloom {
class loop;
}

namespace evloom::detail {

struct loop_parts;
class task_watch;

// Whether what another thread owes the loop will come by itself. Virtual time waits for `work`.
enum class awaited : std::uint8_t { news, work };

class executor {
 public:
  // Operations that may end without a wait before the loop must poll again.
  static constexpr int full_budget = 256;
  // Operations that may be starting, one inside the other, on the stack.
  static constexpr int deepest_start = 48;

  executor(loop& owner, loop_parts& its_parts) noexcept : handle(owner), parts(its_parts) {}
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;

  // Makes `child` start from the queue.
  void schedule(operation* parent, operation& child, cancellation inherited) noexcept {
    child.runs_on = this;
    child.parent = parent;
    child.pressure = inherited;
    child.state = phase::queued;
    enqueue(child);
  }

  void enqueue(operation& ready) noexcept {
    ready_.push(ready);
    if (!in_turn_) request_turn();
  }

  // As enqueue, but after the next poll.
  virtual void defer(operation& ready) noexcept = 0;

  // Between these two the loop stays alive, and any thread may post one operation.
  virtual void expect_return(awaited what) noexcept = 0;
  virtual void settle_return(awaited what) noexcept = 0;
  // Leads to on_return, on the loop's thread.
  virtual void post_return(operation& returned) noexcept = 0;

  loop& handle;
  loop_parts& parts;
  int budget = 0;
  int start_depth = 0;
  // Null unless the evloom command observes the loop.
  task_watch* watch = nullptr;
  // Kept here, so that a task without a name pays nothing.
  std::map<const promise_base*, std::string> names;

 protected:
  ~executor() = default;
  virtual void request_turn() noexcept = 0;

  operation_queue ready_;
  bool in_turn_ = false;
};

// Starts an operation from the queue, or tells its parent that it has ended.
void advance(operation& ready) noexcept;

}  // namespace evloom::detail
