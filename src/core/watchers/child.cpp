#include "core/watchers/child.hpp"

#include <sys/wait.h>

#include <utility>

namespace evloom::core {
namespace {

constexpr uint64_t any_child = 0;

// All of this is guarded by the process lock.
child_state* child_states = nullptr;
uint32_t states_made = 0;

// One loop can reap a child before another has started its watcher. The latest such exits are kept.
class recent_exits {
 public:
  void add(int pid, int status, uint32_t told) {
    exits_[next_++ % capacity] = {pid, status, sys::process_epoch(), told};
  }

  // Each loop can take an exit once.
  bool take(int pid, uint32_t loop_bit, int& status) {
    for (uint32_t age = 1; age <= capacity; ++age) {
      exit_record& each = exits_[(next_ - age) % capacity];
      if (each.pid != pid || each.epoch != sys::process_epoch()) continue;
      status = each.status;
      return !(std::exchange(each.told, each.told | loop_bit) & loop_bit);
    }
    return false;
  }

 private:
  static constexpr uint32_t capacity = 1024;
  struct exit_record {
    int pid;
    int status;
    uint32_t epoch;
    // The bits of the loops that have had it for a watcher of this pid.
    uint32_t told;
  };

  exit_record exits_[capacity];
  uint32_t next_;
} recent;

uint64_t pid_key(int pid) { return static_cast<uint32_t>(pid); }
bool has_ended(int status) { return !WIFSTOPPED(status) && !WIFCONTINUED(status); }

// The pid of a child whose status can be reaped, 0 if there is none, or -1 and errno.
int peek(int pid) {
  siginfo_t info{};
  const int options = WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT;
  return waitid(pid ? P_PID : P_ALL, pid, &info, options) == 0 ? info.si_pid : -1;
}

bool reap(const child_state& state, int pid, child_status& reaped) {
  reaped = {};
  do {
    reaped.pid = waitpid(pid, &reaped.status, WNOHANG | WUNTRACED | WCONTINUED);
  } while (reaped.pid < 0 && errno == EINTR);
  if (reaped.pid <= 0) return false;
  uint32_t told = 0;
  for (child_state* other = child_states; other; other = other->next) {
    const bool by_pid = other->watchers.first(pid_key(reaped.pid));
    if (by_pid) told |= other->bit;
    if (other == &state || !(by_pid || other->watchers.first(any_child))) continue;
    other->mail.push_reserved(reaped);
    other->owner->wake.raise(wake_word::children);
  }
  if (has_ended(reaped.status)) recent.add(reaped.pid, reaped.status, told);
  return true;
}

bool is_watched_by_any_loop(int pid) {
  for (const child_state* state = child_states; state; state = state->next) {
    if (state->watchers.first(pid_key(pid))) return true;
  }
  return false;
}

bool reap_watched(child_state& state, child_status& reaped) {
  if (state.cursor == 0) {
    const int first = peek(0);
    if (first == 0 || (first < 0 && errno == ECHILD)) return false;
    if (first > 0 && is_watched_by_any_loop(first) && reap(state, first, reaped)) return true;
  }
  // A child that no loop watches hides the rest, so each watched one is asked.
  while (state.cursor < state.watchers.last_handle()) {
    if (!state.watchers.item(++state.cursor)) continue;
    const auto pid = static_cast<int>(state.watchers.key(state.cursor));
    if (pid > 0 && reap(state, pid, reaped)) return true;
  }
  return false;
}

bool next_status(child_state& state, child_status& next) {
  const sys::process_lock lock;
  if (state.mail_read < state.mail.size()) {
    next = state.mail[state.mail_read++];
    return true;
  }
  state.mail.clear();
  state.mail_read = 0;
  if (!state.searching) return false;
  // A status stays with the kernel until there is room to pass it on.
  for (child_state* other = child_states; other; other = other->next) {
    if (other == &state || other->watchers.size() == 0 || other->mail.reserve_more()) continue;
    add_chore(*state.owner, chore::retry_children);
    return false;
  }
  const bool wants_all =
      (state.owner->is_default && state.signalled) || state.watchers.first(any_child);
  if (wants_all ? reap(state, -1, next) : reap_watched(state, next)) return true;
  state.signalled = state.searching = false;
  return false;
}

void queue_child_watchers(loop& owner, uint64_t key, const child_status& reaped) {
  const keyed_lists& watchers = owner.children->watchers;
  for (keyed_lists::handle each = watchers.first(key); each; each = watchers.next(each)) {
    auto* watcher = as<ev_child>(watchers.item(each));
    if (!watcher->flags && !has_ended(reaped.status)) continue;
    // It must run before the next status overwrites this one.
    watcher->priority = EV_MAXPRI;
    watcher->rpid = reaped.pid;
    watcher->rstatus = reaped.status;
    owner.pending.push(base(watcher), EV_CHILD, kind::child);
  }
}

void begin_search(child_state& state) {
  state.searching = true;
  state.cursor = 0;
}

// Delivers one status, and queues itself to run again after the callbacks.
void on_sigchld(loop& owner, ev_watcher* self, int revents) {
  child_state& state = *owner.children;
  if (revents & EV_SIGNAL) {
    state.signalled = true;
    begin_search(state);
  }
  child_status reaped{};
  if (!next_status(state, reaped)) return;
  owner.pending.push(self, EV_NONE, kind::signal);
  if (!reaped.for_latecomers) queue_child_watchers(owner, any_child, reaped);
  queue_child_watchers(owner, pid_key(reaped.pid), reaped);
}

// The child may have changed state before anything listened for SIGCHLD.
void catch_up(child_state& state, int pid) {
  const int found = pid < 0 ? 0 : peek(pid);
  int status = 0;
  if (found < 0 && errno == ECHILD) {
    if (pid == 0 || !recent.take(pid, state.bit, status)) return;
    state.mail.push_reserved({pid, status, true});
  } else if (found != 0) {
    begin_search(state);
  } else {
    return;
  }
  state.owner->wake.raise(wake_word::children);
}

void leave_sigchld_if_unused(loop& owner) {
  if (owner.is_default || !owner.children || owner.children->watchers.size()) return;
  stop_hidden(owner, &owner.children->sigchld);
  const sys::process_lock lock;
  owner.children->mail_read = owner.children->mail.size();
}

bool enlist_child(child_state& state, ev_child* watcher) {
  const sys::process_lock lock;
  if (!state.watchers.reserve_more() || !state.mail.reserve_more()) return false;
  watcher->active = state.watchers.insert_reserved(pid_key(watcher->pid), watcher);
  catch_up(state, watcher->pid);
  return true;
}

}  // namespace

int handle_sigchld(loop& owner) {
  if (!owner.children) {
    child_state* state = owner.children = sys::create<child_state>();
    if (!state) return ENOMEM;
    state->owner = &owner;
    init_hidden(base(&state->sigchld), on_sigchld);
    state->sigchld.signum = SIGCHLD;
    const sys::process_lock lock;
    state->bit = 1U << states_made++ % 32;
    state->next = child_states;
    child_states = state;
  }
  return start_hidden(owner, &owner.children->sigchld);
}

void start(loop& owner, ev_child* watcher) {
  if (watcher->active) return;
  int error = handle_sigchld(owner);
  if (!error && !enlist_child(*owner.children, watcher)) error = ENOMEM;
  if (!error) return admit(owner, base(watcher));
  leave_sigchld_if_unused(owner);
  fail(owner, base(watcher), kind::child, error == ENOMEM ? cause::no_memory : cause::no_wake_up,
       error);
}

void stop(loop& owner, ev_child* watcher) {
  owner.pending.withdraw(base(watcher));
  const keyed_lists::handle position = watcher->active;
  watcher->active = 0;
  if (!owner.children || owner.children->watchers.item(position) != watcher) return;
  {
    const sys::process_lock lock;
    owner.children->watchers.erase(position);
  }
  --owner.references;
  leave_sigchld_if_unused(owner);
}

void collect_child_mail(loop& owner) {
  ev_signal& sigchld = owner.children->sigchld;
  if (sigchld.active) owner.pending.push(base(&sigchld), EV_NONE, kind::signal);
}

void abandon_children(loop& owner) {
  stop_hidden(owner, &owner.children->sigchld);
  const sys::process_lock lock;
  child_state** link = &child_states;
  while (*link != owner.children) link = &(*link)->next;
  *link = owner.children->next;
}

}  // namespace evloom::core
