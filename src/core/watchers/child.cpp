#include "core/watchers/child.hpp"

#include <sys/wait.h>

#include "core/base/keyed_watchers.hpp"
#include "core/base/linked_list.hpp"
#include "core/watchers/child_exits.hpp"
#include "core/watchers/signal.hpp"

namespace evloom::core {
namespace {

constexpr int any_child = 0;

struct child_status {
  int pid;
  int status;
  // Set when the watchers of any child have had it already.
  bool for_latecomers;
};

bool has_ended(int status) { return !WIFSTOPPED(status) && !WIFCONTINUED(status); }

// The pid of a child whose status can be reaped, 0 if there is none, or -1 and errno.
int peek(int pid) {
  siginfo_t info{};
  const int options = WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT;
  return waitid(pid ? P_PID : P_ALL, pid, &info, options) == 0 ? info.si_pid : -1;
}

class child_watchers final : public extension {
 public:
  static constexpr kind type = kind::child;

  explicit child_watchers(loop& owner) : extension(owner) {
    init_hidden(base(&sigchld_), on_sigchld);
    sigchld_.signum = SIGCHLD;
    const sys::process_lock lock;
    bit_ = 1U << loops_made++ % (8 * sizeof bit_);
    loops.add(*this);
  }

  int listen() { return start_hidden(owner_, &sigchld_); }

  void stop_listening_if_unused() {
    if (owner_.reaps_every_child() || watchers_.size()) return;
    stop_hidden(owner_, &sigchld_);
    plan_full_search(never);
    const sys::process_lock lock;
    mail_read_ = mail_.size();
  }

  // False for want of memory.
  bool add(ev_child* watcher) {
    {
      const sys::process_lock lock;
      if (!watchers_.reserve_one() || !mail_.reserve_more() || !living_.reserve_more())
        return false;
      watchers_.add_reserved(watcher);
      if (watcher->pid >= 0) catch_up(watcher->pid);
    }
    owner_.ledger.admit(base(watcher));
    return true;
  }

  void remove(ev_child* watcher) {
    if (!watchers_.holds(watcher)) return;
    {
      const sys::process_lock lock;
      const int pid = watchers_.remove(watcher);
      if (!watchers_.has(pid)) forget_living(pid);
    }
    owner_.ledger.retire();
    stop_listening_if_unused();
  }

  static bool find_reaped(int pid, int& status) {
    const sys::process_lock lock;
    return exits.find(pid, status);
  }

 private:
  // ---- Under the process lock ----

  // The child may have changed state before anything listened for SIGCHLD.
  void catch_up(int pid) {
    const int found = peek(pid);
    if (found < 0 && errno == ECHILD) {
      int status = 0;
      if (pid == any_child || !exits.take(pid, bit_, status)) return;
      mail_.push_reserved({pid, status, true});
      return wake_up();
    }
    if (pid != any_child && !living_.first(pid)) living_.insert_reserved(pid, this);
    if (found == 0) return;
    begin_search();
    wake_up();
  }

  void forget_living(int pid) {
    if (const keyed_lists::handle entry = living_.first(pid)) living_.erase(entry);
  }

  void wake_up() {
    has_news_ = true;
    owner_.wake.word().raise(wake_word::flagged);
  }

  bool reap(int pid, child_status& reaped) {
    reaped = {};
    do {
      reaped.pid = waitpid(pid, &reaped.status, WNOHANG | WUNTRACED | WCONTINUED);
    } while (reaped.pid < 0 && errno == EINTR);
    if (reaped.pid < 0 && errno == ECHILD) forget_living(pid);
    if (reaped.pid <= 0) return false;
    uint32_t told = 0;
    for (child_watchers* other = loops.first(); other; other = loop_list::next(*other)) {
      const bool by_pid = other->watchers_.has(reaped.pid);
      if (by_pid) told |= other->bit_;
      if (other == this || !(by_pid || other->watchers_.has(any_child))) continue;
      other->mail_.push_reserved(reaped);
      other->wake_up();
    }
    if (has_ended(reaped.status)) exits.add(reaped.pid, reaped.status, told);
    return true;
  }

  static bool is_watched_by_any_loop(int pid) {
    for (const child_watchers* each = loops.first(); each; each = loop_list::next(*each)) {
      if (each->watchers_.has(pid)) return true;
    }
    return false;
  }

  // Programs leave watchers on after their child has gone. Such a pid can become a child again, by
  // reuse or adoption, but seldom does. So if there are many, they are asked later and together,
  // which bounds the share of the CPU that they take.
  void choose_whom_to_ask() {
    constexpr uint32_t most_asked_at_once = 16;
    constexpr double delay_for_each_seconds = 50e-6;
    const uint32_t others = watchers_.size() - living_.size();
    asks_all_ = others <= most_asked_at_once || owes_full_search_;
    if (asks_all_) return plan_full_search(never);
    if (full_search_at_ == never)
      plan_full_search(owner_.clock.now() + others * delay_for_each_seconds);
  }

  bool reap_watched(child_status& reaped) {
    if (cursor_ == 0) {
      const int first = peek(any_child);
      if (first == 0 || (first < 0 && errno == ECHILD)) return false;
      if (first > 0 && is_watched_by_any_loop(first) && reap(first, reaped)) return true;
      // A child that no loop watches hides the rest, so they are asked one by one.
      choose_whom_to_ask();
    }
    const keyed_lists& pids = asks_all_ ? watchers_.lists() : living_;
    while (cursor_ < pids.last_handle()) {
      if (!pids.item(++cursor_)) continue;
      const auto pid = static_cast<int>(pids.key(cursor_));
      if (pid > 0 && reap(pid, reaped)) return true;
    }
    return false;
  }

  // ---- Without it ----

  bool next_status(child_status& next) {
    const sys::process_lock lock;
    if (mail_read_ < mail_.size()) {
      next = mail_[mail_read_++];
      return true;
    }
    mail_.clear();
    mail_read_ = 0;
    if (!is_searching_) return false;
    // A status stays with the kernel until there is room to pass it on.
    for (child_watchers* other = loops.first(); other; other = loop_list::next(*other)) {
      if (other == this || other->watchers_.size() == 0 || other->mail_.reserve_more()) continue;
      has_news_ = true;
      owner_.chores.add(chore::repeat_wake_up);
      return false;
    }
    const bool wants_all =
        (owner_.reaps_every_child() && was_signalled_) || watchers_.has(any_child);
    if (wants_all ? reap(-1, next) : reap_watched(next)) return true;
    was_signalled_ = is_searching_ = owes_full_search_ = false;
    return false;
  }

  void begin_search() {
    is_searching_ = true;
    cursor_ = 0;
  }

  void plan_full_search(double at) {
    full_search_at_ = at;
    owner_.extensions.assign(duty::keep_deadlines, type, at < never);
  }

  void queue_watchers_of(int pid, const child_status& reaped) {
    watchers_.for_each_with(pid, [&](ev_child* watcher) {
      if (!watcher->flags && !has_ended(reaped.status)) return;
      // It must run before the next status overwrites this one.
      watcher->priority = EV_MAXPRI;
      watcher->rpid = reaped.pid;
      watcher->rstatus = reaped.status;
      owner_.pending.push(base(watcher), EV_CHILD, type);
    });
  }

  void queue_next_look() {
    if (sigchld_.active) owner_.pending.push(base(&sigchld_), EV_NONE, kind::signal);
  }

  // Delivers one status, and queues itself to run again after the callbacks.
  static void on_sigchld(loop& owner, ev_watcher* /*watcher*/, int revents) {
    child_watchers& self = *owner.extensions.find<child_watchers>();
    if (revents & EV_SIGNAL) {
      self.was_signalled_ = true;
      self.begin_search();
    }
    child_status reaped{};
    if (!self.next_status(reaped)) return;
    self.queue_next_look();
    if (!reaped.for_latecomers) self.queue_watchers_of(any_child, reaped);
    self.queue_watchers_of(reaped.pid, reaped);
  }

  void collect_flags() override {
    if (has_news_.exchange(false)) queue_next_look();
  }

  double deadline() override { return full_search_at_; }

  bool expire() override {
    if (!(full_search_at_ < owner_.clock.now())) return false;
    plan_full_search(never);
    owes_full_search_ = true;
    begin_search();
    queue_next_look();
    return true;
  }

  // The time was on a clock that may be gone.
  void note_clock_step() override {
    if (full_search_at_ < never) plan_full_search(-never);
  }

  void destroy() override {
    stop_hidden(owner_, &sigchld_);
    {
      const sys::process_lock lock;
      loop_list::remove(*this);
    }
    sys::destroy(this);
  }

  void visit(const visitor& each) override { watchers_.visit(each, type); }
  void verify() override { watchers_.verify("a started ev_child is active and keeps its pid"); }

  // Active on a loop that reaps every child, and on others while they have child watchers.
  ev_signal sigchld_{};
  // SIGCHLD has arrived, and not every status has been reaped since.
  bool was_signalled_ = false;
  // A watched process may have a status, and all before cursor_ have been asked.
  bool is_searching_ = false;
  // Whether the search goes through watchers_, or only through living_.
  bool asks_all_ = false;
  keyed_lists::handle cursor_ = 0;
  // The watched pids that were children of this process when last asked.
  keyed_lists living_;
  double full_search_at_ = never;
  bool owes_full_search_ = false;

  // Other loops use the rest, under the process lock.
  list_link<child_watchers> siblings_;
  // Stands for the loop in the record of an exit. Every 32nd loop has the same.
  uint32_t bit_ = 0;
  keyed_watchers<ev_child, &ev_child::pid> watchers_;
  sys::array<child_status> mail_;
  uint32_t mail_read_ = 0;
  std::atomic<bool> has_news_{false};

  using loop_list = linked_list<child_watchers, &child_watchers::siblings_>;
  static inline loop_list loops;
  static inline uint32_t loops_made = 0;
  static inline recent_exits exits;
};

}  // namespace

int handle_sigchld(loop& owner) {
  auto* children = owner.extensions.obtain<child_watchers>(owner);
  return children ? children->listen() : ENOMEM;
}

void start(loop& owner, ev_child* watcher) {
  if (watcher->active) return;
  const int error = handle_sigchld(owner);
  auto* children = owner.extensions.find<child_watchers>();
  if (!error && children->add(watcher)) return;
  if (children) children->stop_listening_if_unused();
  owner.ledger.fail(base(watcher), kind::child, cause::no_wake_up, error ? error : ENOMEM);
}

void stop(loop& owner, ev_child* watcher) {
  owner.pending.withdraw(base(watcher));
  if (auto* children = owner.extensions.find<child_watchers>()) children->remove(watcher);
  watcher->active = 0;
}

bool find_reaped_child(int pid, int& status) { return child_watchers::find_reaped(pid, status); }

}  // namespace evloom::core
