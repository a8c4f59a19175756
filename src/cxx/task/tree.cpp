#include "task/tree.hpp"

#include <algorithm>
#include <vector>

namespace evloom::detail {

void dump_tree(operation& root, std::string& text) {
  constexpr std::size_t widest_indent = 40;
  // The indent of the children of the operation that was last seen at each depth.
  std::vector<std::size_t> indents{0};
  walk(root, [&](operation& each, std::size_t depth) {
    std::string line = each.label();
    if (each.state == phase::queued) line = "task that has not started";
    const std::size_t indent = indents[depth];
    indents.resize(depth + 1);
    indents.push_back(line.empty() ? indent : std::min(indent + 1, widest_indent));
    if (line.empty()) return true;
    for (char& letter : line) {
      if (static_cast<unsigned char>(letter) < ' ' || letter == '\x7f') letter = '?';
    }
    text.append(2 * indent, ' ').append(line).append(each.cancelling() ? " (cancelling)\n" : "\n");
    return true;
  });
}

}  // namespace evloom::detail
