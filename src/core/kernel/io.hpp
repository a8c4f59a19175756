// ev_io watchers by descriptor, and the changes that the poller has yet to hear of.
#pragma once

#include "backend/poller.hpp"
#include "core/base/keyed_lists.hpp"
#include "core/base/watcher.hpp"

namespace evloom::core {

struct visitor;

// A descriptor's few watchers are chained through `next`, newest first. When it has many it is
// crowded: they are then listed by mask in `crowds_`, and `active` is the handle.
class io_table final : public backend::poller_host {
 public:
  explicit io_table(loop& owner) : owner_(owner) {}
  ~io_table() { sys::destroy(crowds_); }

  void start(ev_io* watcher);
  void stop(ev_io* watcher);
  // Queues the descriptor's watchers that asked for one of `events`.
  void feed(int fd, int events);

  void ready(int fd, int events) override;
  [[gnu::cold]] void broken(int fd, int errnum) override;
  // Stops all of the descriptor's watchers with EV_ERROR.
  [[gnu::cold]] void evict(int fd, int errnum);

  bool has_changes() const { return first_changed_ != none; }
  // Returns true if the poller has results without waiting.
  bool apply_changes();
  // After the poller has lost its interest.
  [[gnu::cold]] void resubmit_all();

  [[gnu::cold]] void visit(const visitor& each) const;
  [[gnu::cold]] void verify() const;

  // Set whenever a watched descriptor is ready.
  bool saw_event = false;

 private:
  static constexpr int none = -1;
  static constexpr int longest_chain = 8;

  [[gnu::cold, gnu::noinline]] void start_carefully(ev_io* watcher);
  void enlist(backend::descriptor& entry, ev_io* watcher);
  [[gnu::cold]] bool gather_crowd(int fd);
  bool unlink(int fd, ev_io* watcher);
  [[gnu::cold, gnu::noinline]] void stop_carefully(ev_io* watcher);
  void queue_chain(const backend::descriptor& entry, int events);
  [[gnu::cold, gnu::noinline]] void queue_crowd(int fd, int events);
  [[gnu::cold]] ev_io* any_watcher(int fd) const;
  int interest_in(int fd) const;
  void mark_changed(int fd);

  loop& owner_;
  int first_changed_ = none;
  keyed_lists* crowds_ = nullptr;
};

}  // namespace evloom::core
