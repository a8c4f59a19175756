#include <cinttypes>

#include "cli/backends.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"
#include "cli/viewer.hpp"
#include "cli/watcher_text.hpp"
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

span why_it_did_not_answer(const loop_view& loop) {
  if (!loop.running)
    return {"No answer: the program is outside ev_run, or stopped.", style::warning};
  const function_name& function = *loop.running->function;
  return {"No answer: " + function.name +
              (function.file.empty() ? "" : " (" + function.place() + ')') +
              " has held the loop for " + format_duration_ns(loop.running_ns) + '.',
          style::alarm};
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

void print_loop(const loop_view& loop) {
  print({{{format("Loop %u", loop.id), style::strong},
          format(" of %s, pid %d, thread %d, on %s", loop.program.c_str(), loop.pid, loop.thread,
                 backend_name(loop.backend))}});
  if (!loop.answered || !loop.census) return print({{why_it_did_not_answer(loop)}});
  print({{what_keeps_it_alive(loop)}});

  std::vector<line> rows;
  rows.reserve(loop.watchers.size());
  for (const watcher_view& watcher : loop.watchers)
    rows.push_back(
        {{inspect::watcher_type_name(watcher.record.type), style::accent},
         watcher.variable.empty() ? format("0x%" PRIx64, watcher.record.address) : watcher.variable,
         watcher_detail(watcher.record, true),
         watcher.function->name,
         file_name(watcher.function->place())});
  if (!rows.empty())
    print(lay_out({{"TYPE"}, {"WATCHER"}, {"WAITS FOR"}, {"CALLBACK", false, 100}, {"SOURCE"}},
                  rows));
  if (loop.watcher_count() > rows.size())
    print({{format("%" PRIu64 " more are left out: a listing holds %u watchers.",
                   loop.watcher_count() - rows.size(), inspect::max_listed_watchers)}});
}

}  // namespace

void show_watchers(pid_t pid, bool as_json) {
  viewer program(pid);
  program_view view = program.list_watchers(patience_ns);
  for (loop_view& loop : view.loops)
    std::stable_sort(loop.watchers.begin(), loop.watchers.end(), comes_before);
  if (as_json) return print_text(watchers_json(view));

  if (view.loops.empty()) print({{format("Process %d has no libev loop at the moment.", pid)}});
  for (const loop_view& loop : view.loops) {
    if (&loop != view.loops.data()) print_text("\n");
    print_loop(loop);
  }
  if (view.unobserved_loops > 0)
    print({{},
           {format("%s went unobserved: there is room for %u at a time.",
                   count_of(view.unobserved_loops, "loop").c_str(), inspect::max_loops)}});
}

}  // namespace evloom::cli
