// A loop's tasks, as it has listed them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/session.hpp"

namespace evloom::cli {

// A task or an operation. probe::node says what the members mean.
struct node_view {
  probe::node_kind kind = probe::node_kind::operation;
  bool cancelling = false;
  bool internal = false;
  std::size_t depth = 0;
  // The index of the nearest task above it.
  std::optional<std::size_t> task;

  std::string function;
  std::string file;
  int line = 0;
  std::string name;
  std::optional<std::uint64_t> age_ns;
  std::optional<std::uint64_t> waited_ns;

  std::string label;
  int watcher_type = 0;
  int descriptor = -1;
  int events = 0;
  std::string target;
  std::uint64_t semaphore = 0;

  bool is_task() const { return kind != probe::node_kind::operation; }
};

struct permit_view {
  // The index of the task in whose frame it lies.
  std::optional<std::size_t> holder;
  // Where it was taken; empty if that was outside any task.
  std::string function;
  std::string file;
  int line = 0;
  std::optional<std::uint64_t> held_ns;
};

struct task_tree {
  // Parents come first.
  std::vector<node_view> nodes;
  // For each semaphore that is waited for.
  std::map<std::uint64_t, std::vector<permit_view>> permits;
  bool complete = true;

  // The nearest task above it that is the program's own, or else the nearest, or null.
  const node_view* task_behind(const node_view& wait) const;
};

task_tree read_tasks(const inspect::task_listing& listing, const inspect::loop_record& loop,
                     std::uint32_t ticket);

}  // namespace evloom::cli
