// Prometheus's text format, version 0.0.4.
#include <cinttypes>
#include <clocale>
#include <numeric>

#include "cli/activity.hpp"
#include "cli/backends.hpp"
#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

constexpr std::uint64_t patience_ns = 500 * inspect::millisecond_ns;
// Powers of two are edges of the loop's own buckets, so the counts are exact: 66 us to 17 s.
constexpr int first_lag_power = 16;
constexpr int last_lag_power = 34;

// The format takes any UTF-8, but the text may also reach a terminal.
std::string label(const char* name, const std::string& value) {
  std::string text = format("%s=\"", name);
  for (const char letter : printable(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

std::string seconds(std::uint64_t nanoseconds) {
  return format("%" PRIu64 ".%09" PRIu64, nanoseconds / inspect::second_ns,
                nanoseconds % inspect::second_ns);
}

// The samples of one metric must stand together.
struct metric {
  const char* name;
  const char* type;
  const char* help;
  std::string samples{};

  void add(const std::string& labels, const std::string& value, const char* suffix = "") {
    samples += format("evloom_%s%s", name, suffix) + (labels.empty() ? "" : '{' + labels + '}') +
               ' ' + value + '\n';
  }
  void add(const std::string& labels, std::uint64_t count, const char* suffix = "") {
    add(labels, std::to_string(count), suffix);
  }
};

class exposition {
 public:
  explicit exposition(const program_view& view) {
    unobserved_.add("", view.unobserved_loops);
    for (const loop_view& loop : view.loops) {
      const std::string labels =
          label("program", loop.program) + format(R"(,pid="%d",loop="%u")", loop.pid, loop.id);
      add_totals(labels, loop);
      add_lag(labels, loop);
      add_census(labels, loop);
      add_functions(labels, loop);
    }
  }

  std::string text() const {
    std::string all;
    for (const metric* each :
         {&unobserved_, &info_, &answered_, &held_, &busy_, &busy_share_, &iterations_, &callbacks_,
          &lag_, &stalls_, &stall_limit_, &errors_, &watchers_, &tasks_, &calls_, &time_}) {
      if (each->samples.empty()) continue;
      all += format("# HELP evloom_%s %s\n# TYPE evloom_%s %s\n", each->name, each->help,
                    each->name, each->type) +
             each->samples;
    }
    return all;
  }

 private:
  void add_totals(const std::string& labels, const loop_view& loop) {
    info_.add(
        labels + format(R"(,thread="%d",backend="%s")", loop.thread, backend_name(loop.backend)),
        1);
    answered_.add(labels, loop.answered ? 1 : 0);
    held_.add(labels, seconds(loop.running_ns));
    busy_.add(labels, seconds(loop.busy_ns));
    const double share = activity_since({}, loop).share(loop.busy_ns);
    busy_share_.add(labels, seconds(static_cast<std::uint64_t>(share * 1e9)));
    iterations_.add(labels, loop.iterations);
    callbacks_.add(labels, loop.callbacks);
    stalls_.add(labels, loop.stalls);
    stall_limit_.add(labels, seconds(loop.stall_limit_ns));
  }

  void add_lag(const std::string& labels, const loop_view& loop) {
    const auto below = [&](std::uint32_t bucket) {
      return std::accumulate(loop.lag.begin(), loop.lag.begin() + bucket, std::uint64_t{0});
    };
    for (int power = first_lag_power; power <= last_lag_power; ++power) {
      const std::uint64_t edge_ns = std::uint64_t{1} << power;
      lag_.add(labels + ',' + label("le", seconds(edge_ns)), below(inspect::lag_bucket(edge_ns)),
               "_bucket");
    }
    lag_.add(labels + R"(,le="+Inf")", below(inspect::lag_buckets), "_bucket");
    lag_.add(labels, seconds(loop.total_lag_ns), "_sum");
    lag_.add(labels, below(inspect::lag_buckets), "_count");
  }

  void add_census(const std::string& labels, const loop_view& loop) {
    if (!loop.census) return;
    errors_.add(labels, loop.census->errors);
    for (std::uint32_t i = 0; i < inspect::watcher_type_count; ++i)
      watchers_.add(labels + ',' + label("type", inspect::watcher_types[i].name),
                    loop.census->watchers[i]);
    if (const std::optional<std::uint64_t> count = loop.task_count()) tasks_.add(labels, *count);
  }

  // Instances of a template may share a name and a line, and two series must not.
  void add_functions(const std::string& labels, const loop_view& loop) {
    std::map<std::string, callback_view> merged;
    for (const auto& [index, each] : loop.functions) {
      callback_view& sum =
          merged[labels + ',' + label("type", inspect::watcher_type_name(each.type)) + ',' +
                 label("function", each.function->name) + ',' +
                 label("source", file_name(each.function->place()))];
      sum.calls += each.calls;
      sum.total_ns += each.total_ns;
    }
    for (const auto& [series, sum] : merged) {
      calls_.add(series, sum.calls);
      time_.add(series, seconds(sum.total_ns));
    }
  }

  metric unobserved_{"unobserved_loops_total", "counter", "Loops for which there was no room."};
  metric info_{"loop_info", "gauge", "The loop's thread and backend."};
  metric answered_{"loop_answered", "gauge", "1 if the loop has just counted its watchers."};
  metric held_{"loop_held_seconds", "gauge", "How long the present callback or task has run."};
  metric busy_{"loop_busy_seconds_total", "counter", "Time spent in callbacks and tasks."};
  metric busy_share_{"loop_busy_ratio", "gauge", "The busy share of the loop's life so far."};
  metric iterations_{"loop_iterations_total", "counter", "Polls."};
  metric callbacks_{"loop_callbacks_total", "counter", "Callbacks invoked."};
  metric lag_{"loop_lag_seconds", "histogram", "How long callbacks kept the loop from polling."};
  metric stalls_{"loop_stalls_total", "counter", "Stalls that have ended."};
  metric stall_limit_{"loop_stall_limit_seconds", "gauge", "The limit above which it is a stall."};
  metric errors_{"loop_errors_total", "counter", "Errors that the loop has reported."};
  metric watchers_{"watchers", "gauge", "Active watchers."};
  metric tasks_{"tasks", "gauge", "Coroutines that have started and not ended."};
  metric calls_{"function_calls_total", "counter", "Calls of a callback, or steps of a task."};
  metric time_{"function_seconds_total", "counter", "Time spent in a callback or a task."};
};

}  // namespace

void show_metrics(pid_t pid) {
  // A label must be UTF-8, and the same whoever asks.
  if (!std::setlocale(LC_CTYPE, "C.UTF-8")) std::setlocale(LC_CTYPE, "C");
  viewer program(pid);
  print_text(exposition(program.count_watchers(patience_ns)).text());
}

}  // namespace evloom::cli
