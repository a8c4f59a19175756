#include <cinttypes>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/loop_text.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"
#include "cli/viewer.hpp"
#include "cli/watcher_text.hpp"
#include "cxx/task/outline.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

constexpr std::uint64_t patience_ns = inspect::second_ns;

bool comes_before(const watcher_view& left, const watcher_view& right) {
  const auto key = [](const inspect::watcher_record& record) {
    return std::tuple(inspect::watcher_type_index(record.type), record.number, record.remaining);
  };
  return key(left.record) < key(right.record);
}

// ev_unref names no watcher, so only the totals can be compared.
std::string what_keeps_it_alive(const loop_view& loop) {
  const std::int64_t references = loop.census->references;
  const auto watchers = static_cast<std::int64_t>(loop.watcher_count());
  const std::int64_t holders =
      watchers - loop.census->watchers[inspect::watcher_type_index(EV_CLEANUP)];
  std::string text =
      count_of(watchers, "active watcher") + ", " + count_of(references, "reference");
  if (references < holders)
    text += format(" (%" PRId64 " given up by ev_unref)", holders - references);
  if (references > holders) text += format(" (%" PRId64 " taken by ev_ref)", references - holders);
  return text + (references > 0 ? "." : ", so nothing keeps ev_run going.");
}

line row_of(const node_view& wait, const task_tree& tree) {
  std::string detail = wait.label;
  if (wait.descriptor >= 0)
    detail = format("fd %d %s", wait.descriptor, io_events_text(wait.events)) +
             (wait.target.empty() ? "" : ", " + wait.target);
  const span type(inspect::watcher_type_name(wait.watcher_type), style::accent);
  const node_view* task = tree.task_behind(wait);
  if (!task) return {type, "task", detail, "", ""};
  const std::string name = task->name.empty() ? "" : " \"" + clip(printable(task->name), 40) + '"';
  return {type, "task" + name, detail, task->function, outline::place_text(task->file, task->line)};
}

void print_watchers(const loop_view& loop) {
  print({{what_keeps_it_alive(loop)}});

  std::vector<line> rows;
  rows.reserve(loop.watchers.size());
  for (const watcher_view& watcher : loop.watchers) {
    if (watcher.internal) continue;
    rows.push_back(
        {{inspect::watcher_type_name(watcher.record.type), style::accent},
         watcher.variable.empty() ? format("0x%" PRIx64, watcher.record.address) : watcher.variable,
         watcher_detail(watcher.record, true),
         watcher.function->name,
         file_name(watcher.function->place())});
  }
  const std::size_t hidden = loop.watchers.size() - rows.size();
  for (const node_view& node : loop.tasks.nodes)
    if (node.watcher_type != 0) rows.push_back(row_of(node, loop.tasks));
  if (!rows.empty())
    print(lay_out({{"TYPE"}, {"WATCHER"}, {"WAITS FOR"}, {"CALLBACK", false, 100}, {"SOURCE"}},
                  rows));
  if (loop.watcher_count() > loop.watchers.size())
    print({{format("%" PRIu64 " more are left out: a listing holds %u watchers.",
                   loop.watcher_count() - loop.watchers.size(), inspect::max_listed_watchers)}});
  if (!loop.tasks.complete) print({{"Some tasks are left out: the listing is full."}});
  if (hidden > 0)
    print({{"Not shown: " + count_of(static_cast<std::int64_t>(hidden), "watcher") +
            " of libevloom's own. A row marked task is a wait, which need not be a watcher."}});
}

}  // namespace

void show_watchers(pid_t pid, bool as_json) {
  viewer program(pid);
  program_view view = program.list_watchers(patience_ns);
  for (loop_view& loop : view.loops)
    std::stable_sort(loop.watchers.begin(), loop.watchers.end(), comes_before);
  if (as_json) return print_text(watchers_json(view));
  print_loops(pid, view, print_watchers);
}

}  // namespace evloom::cli
