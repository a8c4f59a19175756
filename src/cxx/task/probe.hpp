// The contract between libevloom and the observer that `evloom run` loads (src/inspect).
//
// The two may come from different releases, so a change here renames the one symbol that joins
// them. The observer has no C++ runtime: nothing here may need it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

struct ev_loop;

namespace evloom::probe {

// `function` and `file` last as long as the code does.
struct task_site {
  // The function that resumes the coroutine.
  const void* code = nullptr;
  const void* frame = nullptr;
  const char* function = "";
  const char* file = "";
  // Of the latest co_await. Before the first, the negated line of the function.
  int line = 0;
  std::string_view name;
};

enum class node_kind : std::uint8_t {
  unstarted_task,
  running_task,
  // What it awaited has ended, and its turn is still to come.
  ready_task,
  waiting_task,
  operation,
  // Not in the tree. Its site is where it was taken, but `frame` is that of its present holder.
  permit,
};

struct node {
  node_kind kind = node_kind::operation;
  bool cancelling = false;
  // A task whose function is the library's.
  bool internal = false;
  std::size_t depth = 0;
  task_site site;
  // On the observer's clock. For a permit, when it was taken.
  std::uint64_t started_ns = 0;
  std::uint64_t suspended_ns = 0;

  std::string_view label;
  // EV_IO, EV_TIMER and so on, if it waits for what such a watcher would.
  int watcher_type = 0;
  int descriptor = -1;
  int events = 0;
  // That a permit is from, or that an operation waits for.
  const void* semaphore = nullptr;
};

// The tasks of one evloom::loop. Only the loop's thread uses it.
struct task_source {
  // Parents come first. False if memory ran out.
  bool (*list)(const task_source& self, void (*visit)(void* context, const node& each),
               void* context) = nullptr;
  // Coroutines that have started and not ended.
  std::uint64_t live_tasks = 0;

  // The observer fills in the rest, and clears `observer` if it lets go of the loop first.
  void* observer = nullptr;
  // From now on `task` runs, or none. `resumed` is false if it only goes on. Gives the time.
  std::uint64_t (*switch_to)(void* observer, const task_site* task, bool resumed) = nullptr;
  std::uint64_t (*now_ns)() = nullptr;
  void (*detach)(void* observer, task_source& self) = nullptr;
  task_source* next = nullptr;
};

#ifdef __linux__
// Null unless the observer is loaded. It leaves `source` alone if it does not see that loop.
extern "C" [[gnu::weak, gnu::visibility("default")]] void evloom_attach_tasks_1(
    struct ev_loop* loop, task_source& source);
#else
// The command needs Linux, and Apple's linker refuses a symbol that no library defines.
inline void (*evloom_attach_tasks_1)(struct ev_loop* loop, task_source& source) = nullptr;
#endif

}  // namespace evloom::probe
