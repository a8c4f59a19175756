#include "cli/viewer.hpp"

#include <fcntl.h>

#include <numeric>

#include "cli/text.hpp"
#include "cli/watcher_text.hpp"

namespace evloom::cli {
namespace {

using namespace inspect;

constexpr useconds_t answer_poll_us = 2000;
// A loop that has just started to run may have missed the first ring.
constexpr std::uint64_t repeat_question_ns = 100 * millisecond_ns;
constexpr std::uint64_t long_answer_patience_ns = 5 * second_ns;
constexpr std::uint64_t turn_patience_ns = 10 * second_ns;

// The listing has room for one viewer. This kind of lock is independent of the observers' flock.
void take_turn(int fd) {
  struct flock whole {};
  whole.l_type = F_WRLCK;
  const std::uint64_t give_up_ns = now_ns() + turn_patience_ns;
  while (fcntl(fd, F_OFD_SETLK, &whole) != 0) {
    if (now_ns() > give_up_ns)
      throw failure("another 'evloom watchers' or 'tasks' is holding this program");
    usleep(answer_poll_us);
  }
}

bool is_stopped(pid_t pid, pid_t thread) {
  const std::string status =
      read_process_file(pid, format("task/%d/status", thread).c_str()).value_or("");
  return status.find("\nState:\tT") != std::string::npos ||
         status.find("\nState:\tt") != std::string::npos;
}

// The second test is for a program that has the library built in. The program's own watchers go
// through on_event, whose last template argument is their callback.
bool is_libevlooms(const function_name& callback) {
  const std::string& name = callback.name;
  if (file_name(callback.module).starts_with("libevloom.so")) return true;
  if (!name.starts_with("evloom::detail::")) return false;
  return !name.starts_with("evloom::detail::watcher::on_event<") ||
         name.find(", evloom::detail::") == name.find(", ");
}

}  // namespace

std::optional<std::uint64_t> loop_view::task_count() const {
  if (!census || census->tasks < 0) return std::nullopt;
  return census->tasks;
}

std::uint64_t loop_view::watcher_count() const {
  if (!census) return 0;
  return std::accumulate(census->watchers, std::end(census->watchers), std::uint64_t{0});
}

program_view viewer::count_watchers(std::uint64_t patience_ns) { return ask(0, patience_ns); }

program_view viewer::list(bool with_watchers, std::uint64_t patience_ns) {
  take_turn(file_.fd.get());
  const std::uint32_t ticket = shared_.census_bell.rings() + 1;
  shared_.listing_size = 0;
  shared_.tasks.size = 0;
  shared_.tasks.text_size = 0;
  shared_.watchers_wanted = with_watchers;
  shared_.listing_ticket = ticket;
  program_view view = ask(ticket, patience_ns);
  shared_.listing_ticket = 0;
  return view;
}

program_view viewer::ask(std::uint32_t listing_ticket, std::uint64_t patience_ns) {
  std::map<std::uint32_t, const loop_slot*> slots;
  for (const loop_slot& slot : shared_.used_slots())
    if (slot.state == slot_state::live && is_running(slot.loop.pid)) slots[slot.loop.id] = &slot;

  const std::uint32_t question = shared_.census_bell.rings() + 1;
  const auto has_answered = [&](const loop_slot& slot) {
    return listing_ticket != 0 ? slot.loop.answered_listing.get() == listing_ticket
                               : slot.loop.answered_census.get() >= question;
  };
  const auto is_gone = [](const auto& entry) {
    return entry.second->state != slot_state::live || entry.second->loop.id != entry.first;
  };
  const std::uint64_t give_up_ns = now_ns() + patience_ns;
  const auto is_settled = [&](const auto& entry) {
    const loop_record& loop = entry.second->loop;
    const bool answering = listing_ticket != 0 && loop.begun_listing.get() == listing_ticket;
    return is_gone(entry) || has_answered(*entry.second) ||
           now_ns() >= give_up_ns + (answering ? long_answer_patience_ns : 0);
  };
  std::uint64_t next_ring_ns = 0;
  do {
    if (now_ns() >= next_ring_ns) {
      shared_.census_bell.ring();
      next_ring_ns = now_ns() + repeat_question_ns;
    }
    usleep(answer_poll_us);
  } while (!std::all_of(slots.begin(), slots.end(), is_settled));
  std::erase_if(slots, is_gone);

  program_view view{now_ns(), {}, shared_.loops_without_slot};
  for (const auto& [id, slot] : slots) {
    const bool answered = has_answered(*slot);
    loop_view& loop = view.loops.emplace_back(read(*slot));
    loop.answered = answered;
    loop.stopped = !answered && is_stopped(loop.pid, loop.thread);
    if (listing_ticket == 0 || !answered) continue;
    loop.tasks = read_tasks(shared_.tasks, slot->loop, listing_ticket);
    const std::uint32_t size = std::min(shared_.listing_size.load(), max_listed_watchers);
    for (std::uint32_t i = 0; i < size; ++i) {
      const listed_watcher& entry = shared_.listing[i];
      if (entry.ticket != listing_ticket || entry.loop_id != id) continue;
      watcher_view& watcher = loop.watchers.emplace_back(name(*slot, entry.watcher));
      watcher.internal = loop.task_count() && is_libevlooms(*watcher.function);
    }
  }
  return view;
}

loop_view viewer::read(const loop_slot& slot) {
  const loop_record& record = slot.loop;
  loop_view loop;
  loop.id = record.id;
  loop.pid = record.pid;
  loop.thread = record.thread;
  loop.backend = record.backend;
  loop.program = text_of(record.program);
  loop.created_ns = record.created_ns;
  loop.iterations = record.iterations.get();
  loop.callbacks = record.callbacks.get();
  loop.busy_ns = record.busy_ns.get();
  loop.stalls = record.stalls.get();
  loop.stall_limit_ns = shared_.options.stall_limit_ns();
  loop.total_lag_ns = record.total_lag_ns.get();
  for (std::uint32_t i = 0; i < lag_buckets; ++i) loop.lag[i] = record.lag[i].get();
  if (record.answered_census.get() != 0) loop.census = record.counted;

  // Naming can take long, so it comes after all the figures are read.
  for (std::uint32_t i = 0; i < max_functions; ++i) {
    const function_record& function = record.functions[i];
    if (function.address.get() == 0) continue;
    loop.functions[i] = {nullptr, function.type, function.calls.get(), function.total_ns.get(),
                         function.worst_ns.get()};
  }
  const std::optional<running_call> call = running_call_of(record);
  loop.read_ns = now_ns();
  if (call) {
    loop.running_ns = loop.read_ns - call->since_ns;
    loop.busy_ns += loop.running_ns;
    loop.running = name(slot, call->watcher);
  }
  for (auto& [index, callback] : loop.functions) {
    callback.function = &names_.function(slot, record.functions[index].address.get());
    if (!loop.running || loop.running->function != callback.function ||
        loop.running->record.type != callback.type)
      continue;
    callback.total_ns += loop.running_ns;
    callback.worst_ns = std::max(callback.worst_ns, loop.running_ns);
  }
  return loop;
}

watcher_view viewer::name(const loop_slot& slot, const watcher_record& watcher) {
  return {watcher, &names_.function(slot, watcher.callback),
          names_.variable(slot, watcher.address)};
}

}  // namespace evloom::cli
