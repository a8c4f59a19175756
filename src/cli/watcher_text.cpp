#include "cli/watcher_text.hpp"

#include <ev.h>

#include "cli/text.hpp"

namespace evloom::cli {

const char* io_events_text(int events) {
  if (events & EV_READ) return events & EV_WRITE ? "read+write" : "read";
  return events & EV_WRITE ? "write" : "nothing";
}

std::string signal_name(int number) {
  if (const char* name = sigabbrev_np(number)) return format("SIG%s", name);
  return format("signal %d", number);
}

std::string watcher_detail(const inspect::watcher_record& watcher, bool with_deadline) {
  std::string target = text_of(watcher.target);
  switch (watcher.type) {
    case EV_IO:
      return format("fd %d %s", watcher.number, io_events_text(watcher.events)) +
             (target.empty() ? "" : ", " + target);
    case EV_TIMER:
    case EV_PERIODIC: {
      std::string text = watcher.repeat > 0 ? "every " + format_duration(watcher.repeat) : "";
      if (!with_deadline) return text;
      return (watcher.remaining > 0 ? "due in " + format_duration(watcher.remaining) : "due now") +
             (text.empty() ? "" : ", " + text);
    }
    case EV_SIGNAL: return signal_name(watcher.number);
    case EV_CHILD: return watcher.number == 0 ? "any child" : format("pid %d", watcher.number);
    default: return target;
  }
}

std::string task_step_text(const inspect::watcher_record& step) {
  if (step.events != 0) return "task, the busiest in a run of " + count_of(step.events, "step");
  const std::string name = text_of(step.target);
  return (name.empty() ? "task" : "task \"" + name + '"') +
         (step.number > 0 ? format(", resumed at line %d", step.number) : ", from its start");
}

std::optional<running_call> running_call_of(const inspect::loop_record& loop) {
  const std::uint64_t since = loop.calling_since_ns.get();
  const std::uint64_t depth = loop.depth.get();
  if (since == 0 || depth == 0 || depth > inspect::max_nesting) return std::nullopt;
  const running_call call{since, loop.calls[depth - 1]};
  std::atomic_thread_fence(std::memory_order_acquire);
  if (loop.calling_since_ns.get() != since) return std::nullopt;
  return call;
}

}  // namespace evloom::cli
