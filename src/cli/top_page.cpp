#include "cli/top_page.hpp"

#include <cmath>

#include "cli/activity.hpp"
#include "cli/backends.hpp"
#include "cli/text.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

using inspect::millisecond_ns;

constexpr std::uint64_t noticeable_ns = 10 * millisecond_ns;
constexpr std::uint64_t alarming_ns = 100 * millisecond_ns;
constexpr std::size_t wide_screen_columns = 100;
constexpr std::size_t gauge_width = 10;

span duration_cell(std::uint64_t duration_ns) {
  return {format_duration_ns(duration_ns), duration_ns >= alarming_ns     ? style::alarm
                                           : duration_ns >= noticeable_ns ? style::warning
                                                                          : style::plain};
}

span lag_cell(const activity& each, double fraction) {
  const std::optional<std::uint64_t> lag_ns = each.lag_ns(fraction);
  return lag_ns ? duration_cell(*lag_ns) : "-";
}

span share_cell(double share, bool with_gauge) {
  std::string text = format("%5.1f%%", share * 100);
  if (with_gauge) {
    std::string gauge(std::lround(share * gauge_width), '|');
    gauge.resize(gauge_width, ' ');
    text += " [" + gauge + ']';
  }
  return {text, share >= 0.9 ? style::alarm : share >= 0.6 ? style::warning : style::good};
}

std::string rate(std::uint64_t count, double seconds) {
  const double per_second = static_cast<double>(count) / seconds;
  if (per_second >= 1e6) return format("%.1fM", per_second / 1e6);
  if (per_second >= 1e4) return format("%.1fk", per_second / 1e3);
  return format(per_second >= 10 || count == 0 ? "%.0f" : "%.1f", per_second);
}

line watcher_summary(const loop_view& loop) {
  line spans{"      "};
  if (loop.running && loop.running_ns >= alarming_ns)
    spans.emplace_back("held for " + format_duration_ns(loop.running_ns) + " by " +
                           clip(printable(loop.running->function->name), 60) + "  ",
                       style::alarm);
  if (!loop.census) {
    if (!loop.running) spans.emplace_back("not running");
    return spans;
  }
  std::string counts;
  for (std::uint32_t i = 0; i < inspect::watcher_type_count; ++i)
    if (const std::uint32_t count = loop.census->watchers[i])
      counts +=
          format("%s%u %s", counts.empty() ? "" : ", ", count, inspect::watcher_types[i].name);
  spans.emplace_back("watchers: ");
  spans.emplace_back(counts.empty() ? "none" : counts, style::accent);
  if (const std::optional<std::uint64_t> tasks = loop.task_count())
    spans.emplace_back("; " + count_of(static_cast<std::int64_t>(*tasks), "task"));
  if (loop.census->worst_timer_lag >= 1e-9 * noticeable_ns)
    spans.emplace_back("; timers up to " + format_duration(loop.census->worst_timer_lag) + " late");
  if (loop.census->errors > 0)
    spans.emplace_back("; " + count_of(static_cast<std::int64_t>(loop.census->errors), "error"),
                       style::alarm);
  return spans;
}

void add_loops(page& lines, std::vector<activity> loops, page_size size) {
  const std::size_t room = std::max<std::size_t>(1, size.rows / 4);
  const std::size_t left_out = loops.size() - std::min(room, loops.size());
  if (left_out > 0) {
    std::stable_sort(loops.begin(), loops.end(), [](const activity& left, const activity& right) {
      return left.loop.busy_ns > right.loop.busy_ns;
    });
    loops.resize(room);
  }

  std::vector<column> columns = {
      {"LOOP", true}, {"THREAD", true}, {"BUSY"},      {"CALLS/S", true}, {"LAG p50", true},
      {"p90", true},  {"p99", true},    {"max", true}, {"POLLS/S", true}, {"BACKEND"}};
  const bool wide = size.columns >= wide_screen_columns;
  if (!wide) columns.erase(columns.end() - 2, columns.end());
  std::vector<line> rows;
  for (const activity& each : loops) {
    const loop_view& loop = each.loop;
    line& row = rows.emplace_back(line{{std::to_string(loop.id), style::strong},
                                       std::to_string(loop.thread),
                                       share_cell(each.share(loop.busy_ns), wide),
                                       rate(loop.callbacks, each.seconds)});
    for (const double fraction : {0.5, 0.9, 0.99, 1.0}) row.push_back(lag_cell(each, fraction));
    if (wide)
      row.insert(row.end(), {rate(loop.iterations, each.seconds), backend_name(loop.backend)});
  }

  const page table = lay_out(columns, rows);
  lines.push_back(table[0]);
  for (std::size_t i = 0; i < loops.size(); ++i) {
    lines.push_back(table[i + 1]);
    lines.push_back(watcher_summary(loops[i].loop));
  }
  if (left_out > 0) lines.push_back({format("      and %zu more, less busy", left_out)});
}

void add_callbacks(page& lines, const std::vector<activity>& loops, page_size size) {
  std::multimap<std::uint64_t, line, std::greater<>> hottest;
  for (const activity& each : loops) {
    for (const auto& [index, callback] : each.loop.functions) {
      if (callback.total_ns == 0) continue;
      hottest.emplace(
          callback.total_ns,
          line{{std::to_string(each.loop.id), style::strong},
               share_cell(each.share(callback.total_ns), false),
               rate(callback.calls, each.seconds),
               callback.calls > 0 ? duration_cell(callback.total_ns / callback.calls) : "-",
               duration_cell(callback.worst_ns),
               {inspect::watcher_type_name(callback.type), style::accent},
               {callback.function->name, style::strong},
               file_name(callback.function->place())});
    }
  }
  std::vector<line> rows;
  for (auto& [total_ns, row] : hottest)
    if (lines.size() + 1 + rows.size() < size.rows) rows.push_back(std::move(row));

  const std::size_t name_width = std::max<std::size_t>(size.columns, 96) - 68;
  const page table = lay_out({{"LOOP", true},
                              {"BUSY", true},
                              {"CALLS/S", true},
                              {"MEAN", true},
                              {"WORST", true},
                              {"TYPE"},
                              {"CALLBACK", false, name_width},
                              {"SOURCE"}},
                             rows);
  lines.insert(lines.end(), table.begin(), table.end());
}

}  // namespace

page top_page(pid_t pid, const program_view& before, const program_view& now, page_size size) {
  std::vector<activity> loops;
  std::string program;
  for (const loop_view& loop : now.loops) {
    loops.push_back(activity_since(before, loop));
    if (program.empty() || loop.pid == pid) program = loop.program + ", ";
  }

  std::string summary = format("  %spid %d, ", program.c_str(), pid) +
                        count_of(static_cast<std::int64_t>(loops.size()), "loop");
  if (now.unobserved_loops > 0) summary += format(" (%u unobserved)", now.unobserved_loops);
  summary += before.taken_ns == 0
                 ? ", since the start"
                 : ", over the last " + format_duration_ns(now.taken_ns - before.taken_ns);
  page lines = {{{"evloom top", style::strong}, summary}, {}};
  add_loops(lines, loops, size);
  lines.emplace_back();
  add_callbacks(lines, loops, size);
  return lines;
}

}  // namespace evloom::cli
