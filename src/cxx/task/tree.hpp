// Looking at the tree of operations.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "evloom/detail/operation.hpp"
#include "task/probe.hpp"

namespace evloom::detail {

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

// An operation that users know of.
struct tree_row {
  probe::node_kind kind = probe::node_kind::operation;
  bool cancelling = false;
  // Counts only the rows above it.
  std::size_t depth = 0;
  std::string label;
  const std::string* name = nullptr;
  operation_facts facts;
  // For a spawned task, the block that keeps its function and arguments.
  const void* arguments = nullptr;
};

void add_rows(operation& root, std::vector<tree_row>& rows);

void dump_tree(operation& root, std::string& text, bool fold = false);

}  // namespace evloom::detail
