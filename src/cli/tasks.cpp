#include <set>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/loop_text.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"
#include "cxx/task/outline.hpp"

namespace evloom::cli {
namespace {

constexpr std::uint64_t patience_ns = inspect::second_ns;

std::string text_of_task(const node_view& task) {
  return outline::task_text(task.kind, task.function, task.file, task.line);
}

outline::entry entry_of(const node_view& node) {
  return {
      node.depth,
      (node.is_task() ? text_of_task(node) : node.label) + (node.cancelling ? " (cancelling)" : ""),
      node.name, !node.is_task()};
}

outline::entry entry_of(const permit_view& permit, const task_tree& tree) {
  std::string taken = permit.file.empty() ? "outside any task" : "in " + permit.function;
  if (permit.line > 0) taken += " at " + outline::place_text(permit.file, permit.line);
  if (!permit.holder) return {0, "permit taken " + taken + ", now in no task's frame", "", false};
  const node_view& holder = tree.nodes[*permit.holder];
  return {0, "permit held by " + text_of_task(holder), holder.name, false};
}

std::string duration_or_blank(std::optional<std::uint64_t> duration_ns) {
  return duration_ns ? format_duration_ns(*duration_ns) : "";
}

// Always folded, since each of thousands of waiters would repeat them.
void add_permits(const task_tree& tree, const outline::group& waiters, std::vector<line>& rows) {
  std::set<std::uint64_t> semaphores;
  std::vector<outline::entry> entries;
  std::vector<std::optional<std::uint64_t>> held_ns;
  for (const std::size_t index : waiters.members()) {
    const auto found = tree.permits.find(tree.nodes[index].semaphore);
    if (found == tree.permits.end() || !semaphores.insert(found->first).second) continue;
    for (const permit_view& permit : found->second) {
      entries.push_back(entry_of(permit, tree));
      held_ns.push_back(permit.held_ns);
    }
  }
  for (const outline::group& permits : outline::arrange(entries, true)) {
    std::optional<std::uint64_t> longest_ns;
    for (const std::size_t index : permits.members())
      longest_ns = std::max(longest_ns, held_ns[index]);
    rows.push_back({"",
                    duration_or_blank(longest_ns),
                    {waiters.indent() + "  " + permits.text(), style::warning}});
  }
}

std::vector<line> rows_of(const task_tree& tree, bool fold) {
  std::vector<outline::entry> entries;
  entries.reserve(tree.nodes.size());
  for (const node_view& node : tree.nodes) entries.push_back(entry_of(node));

  std::vector<line> rows;
  for (const outline::group& group : outline::arrange(entries, fold)) {
    std::optional<std::uint64_t> waited_ns;
    std::optional<std::uint64_t> age_ns;
    for (const std::size_t index : group.members()) {
      waited_ns = std::max(waited_ns, tree.nodes[index].waited_ns);
      age_ns = std::max(age_ns, tree.nodes[index].age_ns);
    }
    const node_view& first = tree.nodes[group.members()[0]];
    std::string text = group.indent() + group.text();
    if (group.members().size() == 1 && !first.target.empty()) text += ", " + first.target;
    rows.push_back({duration_or_blank(waited_ns),
                    duration_or_blank(age_ns),
                    {text, first.is_task() && !first.internal ? style::strong : style::plain}});
    add_permits(tree, group, rows);
  }
  return rows;
}

void print_tasks(const loop_view& loop, bool fold) {
  if (!loop.task_count())
    return print(
        {{"No tasks: this is not a loop of libevloom.so.2. 'evloom watchers' lists its "
          "watchers."}});
  print({{count_of(static_cast<std::int64_t>(*loop.task_count()), "task") + '.'}});
  const std::vector<line> rows = rows_of(loop.tasks, fold);
  if (!rows.empty()) print(lay_out({{"WAITING", true}, {"AGE", true}, {"TASK"}}, rows));
  if (!loop.tasks.complete)
    print({{format("Some are left out: a listing holds %u tasks and operations.",
                   inspect::max_listed_nodes)}});
}

}  // namespace

void show_tasks(pid_t pid, bool as_json, bool fold) {
  viewer program(pid);
  const program_view view = program.list_tasks(patience_ns);
  if (as_json) return print_text(tasks_json(view));
  print_loops(pid, view, [fold](const loop_view& loop) { print_tasks(loop, fold); });
}

}  // namespace evloom::cli
