#include "cli/json.hpp"

#include <cinttypes>
#include <nlohmann/json.hpp>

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
  switch (record.type) {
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

json describe(const loop_view& loop) {
  json result;
  result["id"] = loop.id;
  result["pid"] = loop.pid;
  result["thread"] = loop.thread;
  result["program"] = loop.program;
  result["backend"] = backend_name(loop.backend);
  result["answered"] = loop.answered;
  if (loop.answered && loop.census) {
    result["references"] = loop.census->references;
    result["watcher_count"] = loop.watcher_count();
  } else if (loop.running) {
    result["held_by"] = describe(*loop.running);
    result["held_by"].erase("remaining");
    result["held_for"] = static_cast<double>(loop.running_ns) * 1e-9;
  }
  json& watchers = result["watchers"] = json::array();
  for (const watcher_view& watcher : loop.watchers) watchers.push_back(describe(watcher));
  return result;
}

}  // namespace

std::string json_string(const std::string& text) { return text_from(text, -1); }

std::string watchers_json(const program_view& view) {
  json result;
  result["unobserved_loops"] = view.unobserved_loops;
  json& loops = result["loops"] = json::array();
  for (const loop_view& loop : view.loops) loops.push_back(describe(loop));
  return text_from(result, 2) + '\n';
}

}  // namespace evloom::cli
