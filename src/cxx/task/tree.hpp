// Looking at the tree of operations.
#pragma once

#include <string>
#include <utility>

#include "evloom/detail/operation.hpp"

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

void dump_tree(operation& root, std::string& text);

}  // namespace evloom::detail
