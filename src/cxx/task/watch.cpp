#include "task/watch.hpp"

#include <map>
#include <new>
#include <set>

#include "task/executor.hpp"
#include "task/memory.hpp"
#include "task/tree.hpp"

namespace evloom::detail {
namespace {

// Of any loop, for code that has no operation at hand.
__attribute__((tls_model(
    "initial-exec"))) constinit thread_local const promise_base* innermost_watched = nullptr;

const char* block_of(const promise_base& promise) noexcept {
  return static_cast<const char*>(promise.frame.address()) - promise.misplacement;
}

block_note& note_of(const promise_base& promise) noexcept { return note_before(block_of(promise)); }

probe::task_site site_of(const promise_base& promise, const std::string* name) noexcept {
  // A frame begins with the function that resumes it.
  return {*static_cast<void* const*>(promise.frame.address()),
          block_of(promise),
          promise.function,
          promise.file,
          promise.line,
          name != nullptr ? *name : std::string_view()};
}

// By its file, since the library may have been linked into the program.
bool is_librarys(std::string_view file) noexcept {
  constexpr std::string_view this_file = __FILE__;
  constexpr std::string_view sources = this_file.substr(0, this_file.rfind("cxx/task/"));
  if (file.find("include/evloom/") != std::string_view::npos) return true;
  if (!file.starts_with(sources)) return false;
  file.remove_prefix(sources.size());
  return file.starts_with("cxx/") || file.starts_with("tls/") || file.starts_with("dns/");
}

probe::node node_of(const tree_row& row) noexcept {
  probe::node made;
  made.kind = row.kind;
  made.cancelling = row.cancelling;
  made.depth = row.depth;
  made.label = row.label;
  made.watcher_type = row.facts.watcher_type;
  made.descriptor = row.facts.descriptor;
  made.events = row.facts.events;
  made.semaphore = row.facts.permits;
  if (const promise_base* const promise = row.facts.coroutine) {
    made.site = site_of(*promise, row.name);
    made.internal = is_librarys(promise->file);
    made.started_ns = note_of(*promise).started_ns;
    made.suspended_ns = note_of(*promise).suspended_ns;
  }
  return made;
}

// Tells which task owns an address.
class frame_index {
 public:
  explicit frame_index(const std::vector<tree_row>& rows) {
    for (const tree_row& row : rows) {
      if (row.facts.coroutine == nullptr) continue;
      const char* const frame = block_of(*row.facts.coroutine);
      owners_[frame] = frame;
      if (row.arguments != nullptr) owners_[static_cast<const char*>(row.arguments)] = frame;
    }
  }

  const void* frame_holding(const void* address) const noexcept {
    const auto* const wanted = static_cast<const char*>(address);
    const auto beyond = owners_.upper_bound(wanted);
    if (beyond == owners_.begin()) return nullptr;
    const auto& [block, frame] = *std::prev(beyond);
    return std::less<>()(wanted, block + note_before(block).size) ? frame : nullptr;
  }

 private:
  std::map<const char*, const void*> owners_;
};

}  // namespace

task_watch::task_watch(struct ev_loop* native, executor& host, operation* const& root,
                       operation& spawned) noexcept
    : host_(host), root_(root), spawned_(spawned) {
  if (!observer_is_loaded()) return;
  list = [](const task_source& self, void (*visit)(void*, const probe::node&), void* context) {
    try {
      static_cast<const task_watch&>(self).list_nodes(visit, context);
      return true;
    } catch (...) {
      return false;
    }
  };
  probe::evloom_attach_tasks_1(native, *this);
  if (observer != nullptr) host_.watch = this;
}

task_watch::~task_watch() {
  if (observer != nullptr) detach(observer, *this);
  host_.watch = nullptr;
}

void task_watch::note_start(promise_base& promise) noexcept {
  ++live_tasks;
  block_note& note = note_of(promise);
  note.started_ns = note.suspended_ns = 0;
  // A task that starts inside another's step is awaited by that one, which therefore outlives it.
  note.name = running_ != nullptr ? note_of(*running_).name : nullptr;
}

void task_watch::note_name(promise_base& promise, const std::string& name) noexcept {
  note_of(promise).name = &name;
  switch_task(&promise, false);
}

void task_watch::switch_task(const promise_base* next, bool resumed) noexcept {
  running_ = next;
  if (observer == nullptr) return;
  if (next == nullptr) {
    switched_ns_ = switch_to(observer, nullptr, false);
    return;
  }
  const probe::task_site site = site_of(*next, note_of(*next).name);
  switched_ns_ = switch_to(observer, &site, resumed);
}

void task_watch::list_nodes(void (*visit)(void*, const probe::node&), void* context) const {
  std::vector<tree_row> rows;
  if (root_ != nullptr) add_rows(*root_, rows);
  add_rows(spawned_, rows);

  std::set<const link*> semaphores;
  for (const tree_row& row : rows) {
    if (row.facts.permits != nullptr) semaphores.insert(row.facts.permits);
  }
  if (!semaphores.empty()) {
    const frame_index frames(rows);
    for (const link* const records : semaphores) {
      for (const link* each = records->after(); each != records; each = each->after()) {
        const auto& record = static_cast<const permit_record&>(*each);
        probe::node permit;
        permit.kind = probe::node_kind::permit;
        permit.site = record.taken_at;
        permit.site.frame = frames.frame_holding(record.place.load(std::memory_order_relaxed));
        permit.started_ns = record.taken_ns;
        permit.semaphore = records;
        visit(context, permit);
      }
    }
  }
  for (const tree_row& row : rows) visit(context, node_of(row));
}

watched_step::watched_step(task_watch& watch, const promise_base& promise) noexcept
    : watch_(watch),
      promise_(promise),
      outer_(watch.running_),
      outer_of_thread_(std::exchange(innermost_watched, &promise)) {
  watch.switch_task(&promise, true);
  block_note& note = note_of(promise);
  if (note.started_ns == 0) note.started_ns = watch.switched_ns_;
}

watched_step::~watched_step() {
  innermost_watched = outer_of_thread_;
  watch_.switch_task(outer_, false);
  if (suspended_) note_of(promise_).suspended_ns = watch_.switched_ns_;
}

permit_record* record_permit(link& records, const operation* taker) noexcept {
  auto* const record = new (std::nothrow) permit_record;
  if (record == nullptr) return nullptr;
  records.push_back(*record);
  if (taker == nullptr && innermost_watched != nullptr) taker = innermost_watched->owner;
  if (taker == nullptr || taker->runs_on->watch == nullptr) return record;
  record->taken_ns = taker->runs_on->watch->time_ns();
  operation_facts facts;
  for (; taker != nullptr && facts.coroutine == nullptr; taker = taker->parent) {
    taker->add_facts(facts);
  }
  if (facts.coroutine != nullptr) {
    record->taken_at.function = facts.coroutine->function;
    record->taken_at.file = facts.coroutine->file;
    record->taken_at.line = facts.coroutine->line;
  }
  return record;
}

}  // namespace evloom::detail
