#include "cli/loop_text.hpp"

#include "cli/backends.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"
#include "cli/watcher_text.hpp"

namespace evloom::cli {
namespace {

span why_it_did_not_answer(const loop_view& loop) {
  if (loop.stopped)
    return {"No answer: the program is stopped, by a signal or a debugger.", style::warning};
  if (!loop.running)
    return {"No answer: the program is outside ev_run, or stopped.", style::warning};
  const function_name& function = *loop.running->function;
  const inspect::watcher_record& record = loop.running->record;
  return {"No answer: " + function.name +
              (function.file.empty() ? "" : " (" + function.place() + ')') +
              " has held the loop for " + format_duration_ns(loop.running_ns) +
              (record.type == inspect::task_type ? "; " + task_step_text(record) : "") + '.',
          style::alarm};
}

}  // namespace

void print_loops(pid_t pid, const program_view& view,
                 const std::function<void(const loop_view&)>& print_answer) {
  if (view.loops.empty()) print({{format("Process %d has no libev loop at the moment.", pid)}});
  for (const loop_view& loop : view.loops) {
    if (&loop != view.loops.data()) print_text("\n");
    print({{{format("Loop %u", loop.id), style::strong},
            format(" of %s, pid %d, thread %d, on %s", loop.program.c_str(), loop.pid, loop.thread,
                   backend_name(loop.backend))}});
    if (loop.answered && loop.census) {
      print_answer(loop);
    } else {
      print({{why_it_did_not_answer(loop)}});
    }
  }
  if (view.unobserved_loops > 0)
    print({{},
           {format("%s went unobserved: there is room for %u at a time.",
                   count_of(view.unobserved_loops, "loop").c_str(), inspect::max_loops)}});
}

}  // namespace evloom::cli
