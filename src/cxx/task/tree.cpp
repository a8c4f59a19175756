#include "task/tree.hpp"

#include "evloom/task.hpp"
#include "task/executor.hpp"
#include "task/outline.hpp"

namespace evloom::detail {
namespace {

probe::node_kind kind_of(const operation& each, const promise_base* coroutine) noexcept {
  using probe::node_kind;
  if (each.state == phase::queued) return node_kind::unstarted_task;
  if (coroutine == nullptr) return node_kind::operation;
  if (coroutine->awaited == nullptr) return node_kind::running_task;
  return coroutine->awaited->live() ? node_kind::waiting_task : node_kind::ready_task;
}

// Both ASCII's and those from U+0080 to U+009F, which some terminals obey as well.
std::string without_controls(std::string_view text) {
  std::string clean;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0x80 && byte < 0xa0 && clean.ends_with('\xc2')) {
      clean.back() = '?';
    } else {
      clean += byte < ' ' || byte == 0x7f ? '?' : letter;
    }
  }
  return clean;
}

outline::entry entry_of(const tree_row& row) {
  return {row.depth, row.cancelling ? row.label + " (cancelling)" : row.label,
          row.name != nullptr ? *row.name : "", row.kind == probe::node_kind::operation};
}

}  // namespace

void add_rows(operation& root, std::vector<tree_row>& rows) {
  // For the children of the operation that was last seen at each depth.
  struct inheritance {
    std::size_t depth;
    const void* arguments;
  };
  std::vector<inheritance> above{{0, nullptr}};
  walk(root, [&](operation& each, std::size_t depth) {
    above.resize(depth + 1);
    tree_row row;
    row.depth = above.back().depth;
    row.cancelling = each.cancelling();
    if (each.state == phase::running) each.add_facts(row.facts);
    row.arguments = row.facts.block != nullptr ? row.facts.block : above.back().arguments;
    const promise_base* const coroutine = row.facts.coroutine;
    row.kind = kind_of(each, coroutine);
    row.label =
        each.state == phase::queued ? outline::task_text(row.kind, "", "", 0) : each.label();
    if (coroutine != nullptr && (coroutine->extras & promise_base::named) != 0) {
      row.name = &each.runs_on->names.at(coroutine);
    }
    above.push_back(
        {row.depth + (row.label.empty() ? 0 : 1), coroutine != nullptr ? nullptr : row.arguments});
    if (!row.label.empty()) rows.push_back(std::move(row));
    return true;
  });
}

void dump_tree(operation& root, std::string& text, bool fold) {
  std::vector<tree_row> rows;
  add_rows(root, rows);
  std::vector<outline::entry> entries;
  entries.reserve(rows.size());
  for (const tree_row& row : rows) entries.push_back(entry_of(row));
  for (const outline::group& each : outline::arrange(entries, fold)) {
    text.append(each.indent()).append(without_controls(each.text())).append("\n");
  }
}

}  // namespace evloom::detail
