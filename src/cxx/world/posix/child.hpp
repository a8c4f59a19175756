// Learning how a child ends, without a signal.
//
// Its pidfd says when to ask, and without one a timer does. If somebody else has reaped it, the
// pidfd still has the status. Where the core reaps children, it is left to do so for this one too:
// its own watchers expect that, and it passes the status on even if the kernel does not.
#pragma once

#include "evloom/detail/watcher.hpp"
#include "evloom/sync.hpp"
#include "world/posix/child_handle.hpp"
#include "world/posix/sigchld.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

// Lives until the child is reaped and neither the process object nor a wait refers to it.
class posix_child final : public child_state, private resident {
 public:
  explicit posix_child(bool leads_group) noexcept;

  // Held from before the child starts, if its status would be lost otherwise.
  zombie_guard& guard() noexcept { return guard_; }
  void adopt(child_handle started) noexcept;

  pid_t id() const noexcept override { return handle_.id(); }
  task<result<exit_status>> wait() override;
  result<void> send(int signal) noexcept override;
  void release() noexcept override;

 private:
  struct releaser {
    void operator()(posix_child* child) const noexcept { child->release(); }
  };
  static task<result<exit_status>> wait_for(std::unique_ptr<posix_child, releaser> child);

  template <class Watcher, void (posix_child::*Handler)(int events) noexcept>
  void route(Watcher& watcher) noexcept;
  void on_pidfd(int events) noexcept;
  void on_timer(int events) noexcept;
  void on_core_report(int events) noexcept;
  void on_loop_end(bool destroys_native) noexcept override;

  bool is_ours_to_reap() const noexcept;
  void watch() noexcept;
  void unwatch() noexcept;
  void join_core() noexcept;
  void look() noexcept;
  void look_later() noexcept;
  void record(result<exit_status> outcome) noexcept;
  void delete_if_unused() noexcept;

  child_handle handle_;
  zombie_guard guard_;
  loop_parts* host_ = nullptr;
  ev_io pidfd_watcher_{};
  ev_timer timer_{};
  ev_child core_watcher_{};
  double pause_seconds_ = 0;
  unsigned looks_since_end_ = 0;
  event changed_;
  result<exit_status> outcome_ = exit_status{};
  unsigned references_ = 1;
  bool leads_group_;
  bool ended_ = false;
};

}  // namespace evloom::detail
