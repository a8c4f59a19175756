// ev_io watchers by descriptor, and the changes that the poller has yet to hear of.
#pragma once

#include "backend/poller.hpp"
#include "core/base/keyed_lists.hpp"
#include "core/kernel/chore_list.hpp"
#include "core/kernel/ledger.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::core {

// A descriptor's few watchers are chained through `next`, newest first. When it has many it is
// crowded: they are then listed by mask in `crowds_`, and `active` is the handle.
class io_table final : private backend::poller_host {
 public:
  io_table(pending_queue& pending, ledger& book, chore_list& chores, const outer_loops& outer)
      : pending_(pending), ledger_(book), chores_(chores), outer_(outer) {}
  ~io_table() { sys::destroy(crowds_); }

  void start(ev_io* watcher);
  void stop(ev_io* watcher);
  // Queues the descriptor's watchers that asked for one of `events`.
  void feed(int fd, int events);

  // Stops all of the descriptor's watchers with EV_ERROR.
  [[gnu::cold]] void evict(int fd, int errnum);

  // ---- The loop's own descriptors. Each has one hidden watcher, and admits no other. ----

  void reserve_for(const ev_io* hidden);
  void end_reservation(const ev_io* hidden);
  // Finds out whether the program has closed any, which makes a rebuild a chore.
  [[gnu::cold]] void check_own_descriptors();

  // ---- The poller ----

  backend::poller_host& as_host() { return *this; }
  bool has_changes() const { return first_changed_ != none; }
  // `unlisted` is the one descriptor of the loop's own that has no watcher to reserve it.
  void apply_changes(backend::poller& poller, const sys::owned_fd& unlisted);
  // After the poller has lost its interest.
  [[gnu::cold]] void resubmit_all();

  // Whether a watched descriptor has been ready since the last take_saw_event.
  bool saw_event() const { return saw_event_; }
  bool take_saw_event() { return std::exchange(saw_event_, false); }

  [[gnu::cold]] void visit(const visitor& each) const;
  [[gnu::cold]] void verify() const;

 private:
  static constexpr int none = -1;
  static constexpr int longest_chain = 8;

  void ready(int fd, int events) override;
  [[gnu::cold]] void broken(int fd, int errnum) override;

  bool covers(int fd) const { return static_cast<uint32_t>(fd) < descriptors.size(); }
  [[gnu::cold, gnu::noinline]] void start_in_general(ev_io* watcher);
  void enlist(backend::descriptor& entry, ev_io* watcher);
  [[gnu::cold]] bool unlink_anywhere(ev_io* watcher);
  [[gnu::cold]] bool gather_crowd(int fd);
  bool unlink(int fd, ev_io* watcher);
  [[gnu::cold, gnu::noinline]] void stop_in_general(ev_io* watcher);
  void queue_chain(const backend::descriptor& entry, int events);
  [[gnu::cold, gnu::noinline]] void queue_crowd(int fd, int events);
  [[gnu::cold]] ev_io* any_watcher(int fd) const;
  int interest_in(int fd) const;
  void mark_changed(int fd);

  int first_changed_ = none;
  bool saw_event_ = false;
  keyed_lists* crowds_ = nullptr;
  pending_queue& pending_;
  ledger& ledger_;
  chore_list& chores_;
  const outer_loops& outer_;
};

}  // namespace evloom::core
