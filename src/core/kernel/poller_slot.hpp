// The loop's poller, and all that changes with it: which backend serves, its descriptor, its alarm.
//
//   chosen backend --cannot be reopened, or keeps failing--> poll or select
//          ^--------------- tried again, ever less often ---------'
#pragma once

#include "backend/epoll.hpp"
#include "core/base/timer_tree.hpp"
#include "core/kernel/chore_list.hpp"
#include "core/kernel/io_table.hpp"

namespace evloom::core {

class poller_slot {
 public:
  poller_slot(io_table& io, chore_list& chores) : io_(io), chores_(chores) {}
  poller_slot(const poller_slot&) = delete;
  poller_slot& operator=(const poller_slot&) = delete;
  ~poller_slot();

  // Chooses the best of the backends in `flags` that works. Returns 0 or an errno value.
  [[nodiscard]] int open(unsigned flags);
  // False only for what remains of a destroyed default loop.
  bool is_open() const { return poller_ != nullptr; }
  unsigned chosen_backend() const { return chosen_backend_; }

  // ---- One poll ----

  bool wants_flush() const { return poller_->wants_flush; }
  // Returns true if the poller has results without waiting. `unlisted` is as for apply_changes.
  bool submit_changes(const sys::owned_fd& unlisted) {
    io_.apply_changes(*poller_, unlisted);
    return wants_flush() && poller_->flush();
  }

  // As backend::poller::wait. A system call costs every open frame its predicted return, so the
  // usual backend is called directly.
  int wait(double timeout) {
#if EVLOOM_HAVE_EPOLL
    if (active_backend_ == EVBACKEND_EPOLL) [[likely]]
      return static_cast<backend::epoll_poller*>(poller_)->epoll_poller::wait(timeout);
#endif
    return poller_->wait(timeout);
  }

  // Queues what the wait found. Returns true if the alarm rang.
  bool collect() { return poller_->collect(); }

  // True if the poller wants new kernel objects, which is then a chore.
  bool requests_repair() {
    if (!poller_->wants_reopen) [[likely]]
      return false;
    request_repair();
    return true;
  }

  // ---- The alarm ----

  // The deadline that it rings in time for, or `never` if it is not set.
  double alarm() const { return alarm_; }
  bool set_alarm(double deadline, double delay_seconds);
  void cancel_alarm();
  // After it has rung: returns what alarm() did.
  double take_alarm() { return std::exchange(alarm_, never); }

  // ---- The descriptor ----

  // Whether the chosen backend has one, and whether the one that serves now has.
  bool is_embeddable() const { return chosen_backend_ & backend::embeddable; }
  bool has_descriptor() const { return active_backend_ & backend::embeddable; }
  int fd() const { return poller_->fd(); }
  // Changes whenever fd() may mean another file.
  unsigned generation() const { return generation_; }
  // As backend::poller's `exposed` and `unattended`.
  void set_exposure(bool exposed, bool unattended);
  bool watch_wake_fd(int fd) { return poller_->watch_wake_fd(fd); }

  // ---- Repair ----

  bool is_intact() const { return poller_->is_intact(); }
  [[gnu::cold]] void reopen(double now);
  [[gnu::cold]] bool use_stand_in(double now);
  [[gnu::cold]] void restore_if_due(double now);
  void restore_at_next_poll() { restore_at_ = -never; }

 private:
  [[gnu::cold, gnu::noinline]] void request_repair();
  bool switch_to(unsigned backend);
  void start_afresh();

  backend::poller* poller_ = nullptr;
  double alarm_ = never;
  unsigned active_backend_ = 0;
  unsigned chosen_backend_ = 0;
  unsigned generation_ = 0;
  double restore_delay_seconds_ = 0;
  double restore_at_ = 0;
  io_table& io_;
  chore_list& chores_;
};

}  // namespace evloom::core
