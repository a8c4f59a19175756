#include "cli/json.hpp"

#include <cinttypes>
#include <nlohmann/json.hpp>

#include "cli/activity.hpp"
#include "cli/backends.hpp"
#include "cli/text.hpp"
#include "cli/viewer.hpp"
#include "cli/watcher_text.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

using json = nlohmann::ordered_json;

std::string text_from(const json& value, int indent) {
  return value.dump(indent, ' ', true, json::error_handler_t::replace);
}

json text_or_null(const std::string& text) { return text.empty() ? json() : json(text); }

json line_or_null(int line) { return line > 0 ? json(line) : json(); }

json seconds_or_null(std::optional<std::uint64_t> duration_ns) {
  return duration_ns ? json(static_cast<double>(*duration_ns) / 1e9) : json();
}

template <class Number>
json number_or_null(std::optional<Number> number) {
  return number ? json(*number) : json();
}

json describe(const watcher_view& watcher) {
  const inspect::watcher_record& record = watcher.record;
  const function_name& function = *watcher.function;
  json result;
  result["type"] = inspect::watcher_type_name(record.type);
  result["address"] = format("0x%" PRIx64, record.address);
  result["variable"] = text_or_null(watcher.variable);
  result["priority"] = record.priority;
  result["callback"] = function.name;
  result["file"] = text_or_null(function.file);
  result["line"] = function.file.empty() ? json() : json(function.line);
  result["module"] = text_or_null(function.module);
  result["internal"] = watcher.internal;
  switch (record.type) {
    case inspect::task_type:
      result["name"] = text_or_null(text_of(record.target));
      result["resumed_at"] = line_or_null(record.number);
      break;
    case EV_IO:
      result["fd"] = record.number;
      result["events"] = io_events_text(record.events);
      result["target"] = text_or_null(text_of(record.target));
      break;
    case EV_TIMER:
    case EV_PERIODIC:
      result["remaining"] = record.remaining;
      result["repeat"] = record.repeat;
      break;
    case EV_SIGNAL:
      result["signal"] = record.number;
      result["signal_name"] = signal_name(record.number);
      break;
    case EV_CHILD: result["pid"] = record.number; break;
    case EV_STAT: result["path"] = text_of(record.target); break;
    default: break;
  }
  return result;
}

void add_place(const node_view& task, json& result) {
  result["function"] = text_or_null(task.function);
  result["name"] = text_or_null(task.name);
  result["file"] = text_or_null(task.file);
  result["line"] = line_or_null(task.line);
}

json describe_wait(const node_view& wait) {
  json result;
  result["what"] = wait.label;
  if (wait.watcher_type != 0) result["type"] = inspect::watcher_type_name(wait.watcher_type);
  if (wait.descriptor >= 0) {
    result["fd"] = wait.descriptor;
    result["events"] = io_events_text(wait.events);
    result["target"] = text_or_null(wait.target);
  }
  if (wait.semaphore != 0) result["semaphore"] = format("0x%" PRIx64, wait.semaphore);
  return result;
}

const char* state_text(probe::node_kind kind) {
  switch (kind) {
    case probe::node_kind::unstarted_task: return "unstarted";
    case probe::node_kind::running_task: return "running";
    case probe::node_kind::ready_task: return "ready";
    default: return "waiting";
  }
}

// Flat, since programs that read JSON limit its depth.
void add_tasks(const task_tree& tree, json& loop) {
  json tasks = json::array();
  json waits_without_task = json::array();
  // A task's id is its place in `tasks`.
  std::vector<std::size_t> ids;
  const auto id_of = [&](std::optional<std::size_t> index) {
    return index ? json(ids[*index]) : json();
  };
  for (const node_view& node : tree.nodes) {
    ids.push_back(tasks.size());
    if (!node.is_task()) {
      (node.task ? tasks[ids[*node.task]]["waits"] : waits_without_task)
          .push_back(describe_wait(node));
      continue;
    }
    json task;
    task["id"] = ids.back();
    task["parent"] = id_of(node.task);
    add_place(node, task);
    task["internal"] = node.internal;
    task["state"] = state_text(node.kind);
    task["cancelling"] = node.cancelling;
    task["age"] = seconds_or_null(node.age_ns);
    task["waiting"] = seconds_or_null(node.waited_ns);
    task["waits"] = json::array();
    tasks.push_back(std::move(task));
  }
  json permits = json::array();
  for (const auto& [semaphore, held] : tree.permits) {
    for (const permit_view& permit : held) {
      json& entry = permits.emplace_back();
      entry["semaphore"] = format("0x%" PRIx64, semaphore);
      entry["holder"] = id_of(permit.holder);
      entry["held_for"] = seconds_or_null(permit.held_ns);
      entry["function"] = text_or_null(permit.function);
      entry["file"] = text_or_null(permit.file);
      entry["line"] = line_or_null(permit.line);
    }
  }
  loop["complete"] = tree.complete;
  loop["waits"] = std::move(waits_without_task);
  loop["permits"] = std::move(permits);
  loop["tasks"] = std::move(tasks);
}

json describe(const loop_view& loop) {
  json result;
  result["id"] = loop.id;
  result["pid"] = loop.pid;
  result["thread"] = loop.thread;
  result["program"] = loop.program;
  result["backend"] = backend_name(loop.backend);
  result["answered"] = loop.answered;
  result["stopped"] = loop.stopped;
  if (!loop.answered && loop.running) {
    result["held_by"] = describe(*loop.running);
    result["held_by"].erase("remaining");
    result["held_for"] = seconds_or_null(loop.running_ns);
  }
  return result;
}

json describe_watchers(const loop_view& loop) {
  json result = describe(loop);
  if (loop.answered && loop.census) {
    result["references"] = loop.census->references;
    result["watcher_count"] = loop.watcher_count();
  }
  json& watchers = result["watchers"] = json::array();
  for (const watcher_view& watcher : loop.watchers) watchers.push_back(describe(watcher));
  json& waits = result["waits"] = json::array();
  for (const node_view& node : loop.tasks.nodes) {
    if (node.watcher_type == 0) continue;
    json& wait = waits.emplace_back(describe_wait(node));
    const node_view* task = loop.tasks.task_behind(node);
    add_place(task ? *task : node_view(), wait);
  }
  return result;
}

json describe_tasks(const loop_view& loop) {
  json result = describe(loop);
  result["task_count"] = number_or_null(loop.answered ? loop.task_count() : std::nullopt);
  add_tasks(loop.tasks, result);
  if (!loop.answered) result["complete"] = false;
  return result;
}

json describe_lag(const activity& each) {
  json result;
  result["p50"] = seconds_or_null(each.lag_ns(0.5));
  result["p90"] = seconds_or_null(each.lag_ns(0.9));
  result["p99"] = seconds_or_null(each.lag_ns(0.99));
  result["max"] = seconds_or_null(each.lag_ns(1));
  json& histogram = result["histogram"] = json::array();
  for (std::uint32_t bucket = 0; bucket < inspect::lag_buckets; ++bucket) {
    if (each.loop.lag[bucket] == 0) continue;
    json& entry = histogram.emplace_back();
    entry["seconds"] = seconds_or_null(inspect::lag_bucket_middle_ns(bucket));
    entry["count"] = each.loop.lag[bucket];
  }
  return result;
}

json describe_functions(const activity& each) {
  std::multimap<std::uint64_t, const callback_view*, std::greater<>> hottest;
  for (const auto& [index, callback] : each.loop.functions)
    if (callback.total_ns != 0) hottest.emplace(callback.total_ns, &callback);
  json result = json::array();
  for (const auto& [total_ns, callback] : hottest) {
    json& entry = result.emplace_back();
    entry["type"] = inspect::watcher_type_name(callback->type);
    entry["function"] = callback->function->name;
    entry["file"] = text_or_null(callback->function->file);
    entry["line"] = line_or_null(callback->function->line);
    entry["module"] = text_or_null(callback->function->module);
    entry["calls"] = callback->calls;
    entry["seconds"] = seconds_or_null(total_ns);
    entry["busy"] = each.share(total_ns);
    entry["worst"] = seconds_or_null(callback->worst_ns);
  }
  return result;
}

json describe_activity(const activity& each) {
  const loop_view& loop = each.loop;
  json result = describe(loop);
  result["seconds"] = each.seconds;
  result["busy"] = each.share(loop.busy_ns);
  result["iterations"] = loop.iterations;
  result["callbacks"] = loop.callbacks;
  result["lag"] = describe_lag(each);
  result["stalls"] = loop.stalls;
  result["stall_limit"] = seconds_or_null(loop.stall_limit_ns);
  json& watchers = result["watcher_counts"];
  for (std::uint32_t i = 0; loop.census && i < inspect::watcher_type_count; ++i)
    watchers[inspect::watcher_types[i].name] = loop.census->watchers[i];
  result["task_count"] = number_or_null(loop.task_count());
  result["functions"] = describe_functions(each);
  return result;
}

template <class Describe>
std::string document(const program_view& view, Describe describe_loop) {
  json result;
  result["unobserved_loops"] = view.unobserved_loops;
  json& loops = result["loops"] = json::array();
  for (const loop_view& loop : view.loops) loops.push_back(describe_loop(loop));
  return text_from(result, 2) + '\n';
}

}  // namespace

std::string json_string(const std::string& text) { return text_from(text, -1); }

std::string watchers_json(const program_view& view) { return document(view, describe_watchers); }

std::string tasks_json(const program_view& view) { return document(view, describe_tasks); }

std::string top_json(const program_view& before, const program_view& now) {
  return document(
      now, [&](const loop_view& loop) { return describe_activity(activity_since(before, loop)); });
}

}  // namespace evloom::cli
