#include "inspect/recorder.hpp"

#include <link.h>
#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "inspect/describe.hpp"
#include "inspect/library.hpp"
#include "inspect/task_lister.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::inspect {
namespace {

constexpr std::uint64_t counter_period_ns = millisecond_ns;
// Around each step libevloom runs for a moment, which would triple the size of a trace.
constexpr std::uint64_t shortest_traced_gap_ns = 20'000;
constexpr std::uint32_t max_function_probes = 32;

struct module_search {
  std::uint64_t address;
  module_record& found;
};

std::uint64_t build_id_of(const dl_phdr_info& object) {
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    const std::uint64_t slack = segment.p_align == 8 ? 7 : 3;
    ElfW(Nhdr) note;
    for (std::uint64_t at = 0; at + sizeof note <= segment.p_filesz;) {
      std::memcpy(&note, notes + at, sizeof note);
      const std::uint64_t content = (at + sizeof note + note.n_namesz + slack) & ~slack;
      if (content + note.n_descsz > segment.p_filesz) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
          std::memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
        return short_build_id(notes + content, note.n_descsz);
      at = (content + note.n_descsz + slack) & ~slack;
    }
  }
  return 0;
}

int take_if_it_holds_address(dl_phdr_info* object, std::size_t, void* context) {
  auto& search = *static_cast<module_search*>(context);
  std::uint64_t start = UINT64_MAX;
  std::uint64_t end = 0;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD) continue;
    start = std::min<std::uint64_t>(start, object->dlpi_addr + segment.p_vaddr);
    end = std::max<std::uint64_t>(end, object->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  if (search.address < start || search.address >= end) return 0;

  search.found = {start, end, object->dlpi_addr, build_id_of(*object), {}};
  char resolved[PATH_MAX];
  const char* name = object->dlpi_name[0] ? object->dlpi_name : executable_path;
  const char* path = realpath(name, resolved) ? resolved : name;
  std::memcpy(search.found.path, path, strnlen(path, sizeof search.found.path));
  return 1;
}

evx_counters counters_of(struct ev_loop* loop) {
  evx_counters counters{};
  counters.size = sizeof counters;
  libev.read_counters(loop, &counters);
  return counters;
}

}  // namespace

void recorder::claim_slot() {
  attached_ = true;
  const std::uint32_t id = ++session_.loops_created;
  for (loop_slot& slot : session_.slots) {
    slot_state expected = slot_state::free;
    if (!slot.state.compare_exchange_strong(expected, slot_state::claimed)) continue;
    loop_record& record = *new (&slot.loop) loop_record{};
    record.id = id;
    record.pid = getpid();
    record.thread = gettid();
    record.backend = libev.backend(loop_);
    std::snprintf(record.program, sizeof record.program, "%s", program_invocation_short_name);
    record.created_ns = now_ns();
    slot.state = slot_state::live;
    slot_ = &slot;
    thread_ = pthread_self();
    break;
  }
  if (!slot_) ++session_.loops_without_slot;
  const bool crowded = !slot_ || slot_ >= &session_.slots[max_loops / 2];
  if (crowded && !session_.sweep_wanted.exchange(true)) session_.monitor_bell.ring();
}

void recorder::detach() {
  for (probe::task_source* each = task_sources_; each; each = each->next) each->observer = nullptr;
  if (!slot_) return;
  end_stretch(now_ns());
  if (session_.options.trace || !slot_->stalls.empty()) {
    slot_->state = slot_state::closed;
    session_.monitor_bell.ring();
  } else {
    slot_->state = slot_state::free;
  }
  slot_ = nullptr;
}

void recorder::disown() {
  slot_ = nullptr;
  attached_ = false;
  depth_ = 0;
  hold_ = {};
  text_used_ = 1;
  lag_ns_ = 0;
}

void recorder::process_exiting() {
  if (slot_ && pthread_equal(thread_, pthread_self())) end_stretch(now_ns());
}

void recorder::before_wait(bool may_block, const void* stack) {
  if (!slot_) return;
  loop_record& record = slot_->loop;
  const std::uint64_t now = now_ns();
  end_stretch(now);
  drop_abandoned_calls(stack);
  if (!pthread_equal(thread_, pthread_self())) {
    thread_ = pthread_self();
    record.thread = gettid();
  }

  record.iterations.add(1);
  if (lag_ns_ > 0) record.lag[lag_bucket(lag_ns_)].add(1);
  record.total_lag_ns.add(lag_ns_);
  if (session_.options.trace) trace_counters(now);
  lag_ns_ = 0;
  may_block_ = may_block;
  record.waiting_since_ns.set(now);
}

void recorder::after_wait() {
  if (!slot_) return;
  loop_record& record = slot_->loop;
  const std::uint64_t start = record.waiting_since_ns.get();
  record.waiting_since_ns.set(0);
  if (depth_ == 0 && !session_.options.trace) return;

  const std::uint64_t now = now_ns();
  if (session_.options.trace && start != 0)
    trace({start, now - start, 0, 0, 0, may_block_ ? trace_kind::wait : trace_kind::poll});
  if (depth_ > 0) record.calling_since_ns.set(now);
}

void recorder::before_callback(const evx_watcher_info& info, const void* stack) {
  if (!slot_) return;
  loop_record& record = slot_->loop;
  if (depth_ > 0) {
    end_stretch(now_ns());
    drop_abandoned_calls(stack);
    if (depth_ == max_nesting) --depth_;
  }
  watcher_record& watcher = record.calls[depth_];
  describe(info, watcher);
  function_record* function = find_function(watcher);
  if (function) function->calls.add(1);
  calls_[depth_++] = {stack, function, false};
  record.callbacks.add(1);
  record.depth.set(depth_);
  record.calling_since_ns.set(now_ns());
}

void recorder::after_callback() {
  if (!slot_ || depth_ == 0) return;
  const std::uint64_t now = now_ns();
  end_stretch(now);
  slot_->loop.depth.set(--depth_);
  if (depth_ > 0) slot_->loop.calling_since_ns.set(now);
}

void recorder::end_stretch(std::uint64_t now) {
  charge_stretch(now);
  end_hold();
}

void recorder::charge_stretch(std::uint64_t now) {
  loop_record& record = slot_->loop;
  const std::uint64_t start = record.calling_since_ns.get();
  if (start == 0 || depth_ == 0) return;
  record.calling_since_ns.set(0);

  const std::uint64_t duration = now - start;
  record.busy_ns.add(duration);
  lag_ns_ += duration;
  const auto [stack, function, is_task] = calls_[depth_ - 1];
  if (function) {
    function->total_ns.add(duration);
    if (duration > function->worst_ns.get()) function->worst_ns.set(duration);
  }

  const watcher_record& watcher = record.calls[depth_ - 1];
  const bool is_gap = !is_task && hold_.steps > 0 && duration < shortest_traced_gap_ns;
  if (session_.options.trace && !is_gap)
    trace({start, duration, watcher.callback, watcher.type, watcher.number, trace_kind::callback});
  if (duration > session_.options.stall_limit_ns()) return note_stall({start, duration, watcher});

  if (hold_.began_ns == 0) hold_.began_ns = start;
  hold_.duration_ns += duration;
  if (!is_task || !function) return;
  if (function->hold_began_ns != hold_.began_ns) function->in_hold_ns = 0;
  function->hold_began_ns = hold_.began_ns;
  function->in_hold_ns += duration;
  if (!hold_.busiest_task || function->in_hold_ns > hold_.busiest_task->in_hold_ns)
    hold_.busiest_task = function;
}

// Many short steps keep the loop from polling just as one long step does.
void recorder::end_hold() {
  if (hold_.duration_ns > session_.options.stall_limit_ns()) {
    stall_record stall{hold_.began_ns, hold_.duration_ns, {}};
    stall.watcher.type = task_type;
    stall.watcher.callback = hold_.busiest_task ? hold_.busiest_task->address.get() : 0;
    stall.watcher.events = std::max(hold_.steps, 1);
    note_stall(stall);
  }
  hold_ = {};
}

void recorder::note_stall(const stall_record& stall) {
  slot_->loop.stalls.add(1);
  if (session_.options.stall_ns == 0) return;
  slot_->stalls.push(stall);
  session_.monitor_bell.ring();
}

// Stacks grow down, so whatever a callback really encloses runs at a lower address.
void recorder::drop_abandoned_calls(const void* stack) {
  while (depth_ > 0 && stack >= calls_[depth_ - 1].stack) slot_->loop.depth.set(--depth_);
}

function_record* recorder::find_function(const watcher_record& watcher,
                                         const probe::task_site* task) {
  const std::uint64_t hash = (watcher.callback * 0x9e3779b97f4a7c15) >> 40;
  for (std::uint32_t probe = 0; probe < max_function_probes; ++probe) {
    function_record& function = slot_->loop.functions[(hash + probe) % max_functions];
    const std::uint64_t address = function.address.get();
    if (address == watcher.callback && function.type == watcher.type) return &function;
    if (address != 0) continue;
    publish_module(watcher.callback);
    if (task) publish_task_function(*task, function);
    function.type = watcher.type;
    function.address.set(watcher.callback);
    return &function;
  }
  return nullptr;
}

void recorder::publish_module(std::uint64_t address) {
  const std::uint64_t count = slot_->loop.module_count.get();
  if (count >= max_modules) return;
  for (std::uint64_t i = 0; i < count; ++i)
    if (slot_->modules[i].start <= address && address < slot_->modules[i].end) return;
  const int saved_errno = errno;
  module_search search{address, slot_->modules[count]};
  if (dl_iterate_phdr(take_if_it_holds_address, &search) != 0)
    slot_->loop.module_count.set(count + 1);
  errno = saved_errno;
}

void recorder::trace(const trace_record& record) {
  if (session_.trace_of(*slot_).push(record)) session_.monitor_bell.ring();
}

void recorder::trace_counters(std::uint64_t now) {
  worst_untraced_lag_ns_ = std::max(worst_untraced_lag_ns_, lag_ns_);
  if (now - counters_traced_ns_ < counter_period_ns) return;
  const auto references = static_cast<std::uint64_t>(counters_of(loop_).references);
  trace({now, references, 0, 0, 0, trace_kind::references});
  trace({now, worst_untraced_lag_ns_, 0, 0, 0, trace_kind::lag});
  worst_untraced_lag_ns_ = 0;
  counters_traced_ns_ = now;
}

void recorder::answer_viewer(const void* own) {
  if (!slot_) return;
  loop_record& record = slot_->loop;
  const std::uint32_t request = session_.census_bell.rings();
  const std::uint32_t ticket = session_.listing_ticket;
  const bool listing = ticket != 0 && ticket != record.answered_listing.get();
  if (!listing && request == record.answered_census.get()) return;

  const evx_counters counters = counters_of(loop_);
  census counted{
      counters.references, counters.errors, counters.worst_lag, {}, task_sources_ ? 0 : -1};
  if (listing) {
    record.listing_began_ns.set(now_ns());
    record.begun_listing.set(ticket);
    record.tasks_left_out.set(0);
  }
  for (const probe::task_source* each = task_sources_; each; each = each->next) {
    counted.tasks += static_cast<std::int64_t>(each->live_tasks);
    if (listing && !list_tasks(*each, session_.tasks, record.id, ticket))
      record.tasks_left_out.set(1);
  }
  for_each_watcher(loop_, [&](const evx_watcher_info& info) {
    const std::uint32_t type = watcher_type_index(info.type);
    if (info.watcher == own || type == watcher_type_count) return;
    ++counted.watchers[type];
    if (!listing || !session_.watchers_wanted) return;
    const std::uint32_t index = session_.listing_size++;
    if (index >= max_listed_watchers) return;
    listed_watcher& entry = session_.listing[index];
    entry.loop_id = record.id;
    describe_fully(loop_, info, entry.watcher);
    publish_module(entry.watcher.callback);
    entry.ticket = ticket;
  });
  record.counted = counted;
  record.answered_census.set(request);
  if (listing) record.answered_listing.set(ticket);
}

}  // namespace evloom::inspect
