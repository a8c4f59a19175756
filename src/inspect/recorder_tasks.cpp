// The part of the recorder that libevloom calls.
#include <ev.h>

#include <cstdlib>

#include "inspect/registry.hpp"
#include "inspect/task_lister.hpp"

namespace evloom::inspect {

void recorder::add_tasks(probe::task_source& source) {
  source.observer = this;
  source.now_ns = [] { return now_ns(); };
  source.switch_to = [](void* self, const probe::task_site* task, bool resumed) {
    return static_cast<recorder*>(self)->switch_task(task, resumed, __builtin_frame_address(0));
  };
  source.detach = [](void* self, probe::task_source& leaving) {
    probe::task_source** link = &static_cast<recorder*>(self)->task_sources_;
    while (*link != &leaving) link = &(*link)->next;
    *link = leaving.next;
  };
  probe::task_source** last = &task_sources_;
  while (*last) last = &(*last)->next;
  *last = &source;
}

std::uint64_t recorder::switch_task(const probe::task_site* task, bool resumed, const void* stack) {
  attach();
  const std::uint64_t now = now_ns();
  if (!slot_) return now;
  loop_record& record = slot_->loop;
  if (resumed) ++hold_.steps;
  charge_stretch(now);
  // Tasks that await each other take turns in one place, however deep they go.
  if (depth_ > 0 && calls_[depth_ - 1].is_task) {
    stack = calls_[--depth_].stack;
  } else if (task && depth_ == max_nesting) {
    --depth_;
  }

  if (task) {
    watcher_record& step = record.calls[depth_];
    step.address = reinterpret_cast<std::uintptr_t>(task->frame);
    step.callback = reinterpret_cast<std::uintptr_t>(task->code);
    step.type = task_type;
    step.priority = 0;
    step.number = std::max(task->line, 0);
    step.events = 0;
    copy_text(task->name, step.target);
    function_record* function = find_function(step, task);
    if (function && resumed) function->calls.add(1);
    calls_[depth_++] = {stack, function, true};
  }
  record.depth.set(depth_);
  if (depth_ > 0) {
    record.calling_since_ns.set(now);
  } else {
    end_hold();
  }
  return now;
}

void recorder::publish_task_function(const probe::task_site& task, function_record& function) {
  const std::string_view texts[] = {task.function, task.file};
  const auto size_of = [](std::string_view text) {
    return std::min<std::size_t>(text.size(), longest_text) + 1;
  };
  if (text_used_ + size_of(texts[0]) + size_of(texts[1]) > sizeof slot_->texts) return;
  function.text = text_used_;
  function.line = std::abs(task.line);
  for (const std::string_view text : texts)
    text_used_ += copy_text(text, {slot_->texts + text_used_, size_of(text)});
}

}  // namespace evloom::inspect

void evloom::probe::evloom_attach_tasks_1(struct ev_loop* loop, task_source& source) {
  const inspect::all_loops all;
  for (inspect::observed_loop* each = all.first(); each; each = each->next)
    if (each->loop == loop) each->record.add_tasks(source);
}
