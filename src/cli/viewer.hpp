// Reads a running program's loops, and puts questions to them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cli/session_file.hpp"
#include "cli/symbols.hpp"
#include "cli/task_view.hpp"

namespace evloom::cli {

struct callback_view {
  const function_name* function;
  int type;
  std::uint64_t calls;
  std::uint64_t total_ns;
  std::uint64_t worst_ns;
};

struct watcher_view {
  inspect::watcher_record record;
  const function_name* function;
  // Empty unless the watcher is, or is in, a global or static variable.
  std::string variable;
  // libevloom started it, for a task or for itself.
  bool internal = false;
};

struct loop_view {
  std::uint32_t id = 0;
  pid_t pid = 0;
  pid_t thread = 0;
  unsigned backend = 0;
  std::string program;
  std::uint64_t created_ns = 0;
  std::uint64_t read_ns = 0;
  std::uint64_t stall_limit_ns = 0;

  // Totals since the loop began. They include the callback that is running.
  std::uint64_t iterations = 0;
  std::uint64_t callbacks = 0;
  std::uint64_t busy_ns = 0;
  std::uint64_t stalls = 0;
  std::uint64_t total_lag_ns = 0;
  std::array<std::uint64_t, inspect::lag_buckets> lag{};
  // By the loop's own index for each function.
  std::map<std::uint32_t, callback_view> functions;

  std::optional<watcher_view> running;
  std::uint64_t running_ns = 0;

  // Only a loop that turns can answer. The census is its latest, however old.
  bool answered = false;
  bool stopped = false;
  std::optional<inspect::census> census;
  std::vector<watcher_view> watchers;
  task_tree tasks;

  std::uint64_t watcher_count() const;
  // Only for a loop of libevloom.
  std::optional<std::uint64_t> task_count() const;
};

struct program_view {
  std::uint64_t taken_ns = 0;
  std::vector<loop_view> loops;
  std::uint32_t unobserved_loops = 0;
};

// Sees every process that the same `evloom run` led to, whichever of them `pid` is.
class viewer {
 public:
  explicit viewer(pid_t pid) : file_(session_file::of_process(pid)), shared_(*file_.memory) {}

  // Each waits at most `patience_ns` for the loops to begin their answers.
  program_view count_watchers(std::uint64_t patience_ns);
  program_view list_tasks(std::uint64_t patience_ns) { return list(false, patience_ns); }
  // With the tasks.
  program_view list_watchers(std::uint64_t patience_ns) { return list(true, patience_ns); }

 private:
  program_view list(bool with_watchers, std::uint64_t patience_ns);
  program_view ask(std::uint32_t listing_ticket, std::uint64_t patience_ns);
  loop_view read(const inspect::loop_slot& slot);
  watcher_view name(const inspect::loop_slot& slot, const inspect::watcher_record& watcher);

  session_file file_;
  inspect::session& shared_;
  symbols names_;
};

}  // namespace evloom::cli
