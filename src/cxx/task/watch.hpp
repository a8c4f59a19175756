// Shows a loop's tasks to the observer of the evloom command, if the program runs under that.
#pragma once

#include <atomic>
#include <string>

#include "evloom/detail/link.hpp"
#include "evloom/task.hpp"
#include "task/probe.hpp"

namespace evloom::detail {

class watched_step;

class task_watch : private probe::task_source {
 public:
  // `root` is null while the loop has none.
  task_watch(struct ev_loop* native, executor& host, operation* const& root,
             operation& spawned) noexcept;
  task_watch(const task_watch&) = delete;
  task_watch& operator=(const task_watch&) = delete;
  ~task_watch();

  void note_start(promise_base& promise) noexcept;
  std::uint64_t time_ns() const noexcept { return now_ns(); }
  void note_end() noexcept { --live_tasks; }
  // The task is the one that is running. `name` stays until it ends.
  void note_name(promise_base& promise, const std::string& name) noexcept;

 private:
  friend watched_step;

  void switch_task(const promise_base* next, bool resumed) noexcept;
  void list_nodes(void (*visit)(void*, const probe::node&), void* context) const;

  executor& host_;
  operation* const& root_;
  operation& spawned_;
  const promise_base* running_ = nullptr;
  std::uint64_t switched_ns_ = 0;
};

// While it lives, time is charged to the task. Its frame may be destroyed meanwhile.
class watched_step {
 public:
  watched_step(task_watch& watch, const promise_base& promise) noexcept;
  watched_step(const watched_step&) = delete;
  watched_step& operator=(const watched_step&) = delete;
  ~watched_step();

  // The task has suspended, and its wait begins as the step ends.
  void note_suspension() noexcept { suspended_ = true; }

 private:
  task_watch& watch_;
  const promise_base& promise_;
  const promise_base* outer_;
  const promise_base* outer_of_thread_;
  bool suspended_ = false;
};

// Follows a semaphore's permit. A permit is moved without the loop's knowledge, so its holder is
// found from its address: the task in whose frame it lies.
struct permit_record : link {
  // A permit may pass through another thread on its way.
  std::atomic<const void*> place = nullptr;
  probe::task_site taken_at;
  // 0 if it was taken outside any task.
  std::uint64_t taken_ns = 0;
};

// Null if there is no memory. Without `taker`, it is the task that is running.
permit_record* record_permit(link& records, const operation* taker) noexcept;

}  // namespace evloom::detail
