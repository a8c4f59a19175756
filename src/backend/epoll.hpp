// The epoll backend. It saves system calls in three ways:
//
// Probing. New interest is first tried with one poll(2) that includes the epoll descriptor. If it
// is ready, and gone by the next iteration, it never reaches epoll_ctl.
//
// Lazy removal. A descriptor that loses all interest stays registered until it fires, because it is
// usually closed first, which removes it for free.
//
// Tolerating ghosts. A registration whose number was closed while a duplicate lives on cannot be
// deleted, and may fire for ever. Its generation gives it away. The set is rebuilt only once ghosts
// have wasted as much as a rebuild costs.
#pragma once

#include "backend/poller.hpp"

#if EVLOOM_HAVE_EPOLL

#include <sys/epoll.h>

#include "backend/poll_events.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::backend {

class epoll_poller : public poller {
 public:
  using poller::poller;

  [[gnu::cold]] int reopen() override;
  [[gnu::cold]] void destroy() override;
  int change(int fd, bool fresh) override;
  bool flush() override;
  int wait(double timeout) override {
    if (has_detour()) [[unlikely]]
      return probes_.empty() ? wait_past_ghosts(timeout) : wait_with_probes();
    if (timeout != 0) return timeout > 0 ? block(timeout) : fetch(-1);
    // Wake-ups and timers reach the loop without the kernel, so only a descriptor needs a look.
    return watched || exposed ? fetch(0) : ETIMEDOUT;
  }
  bool collect() override;
  int fd() override { return epoll_.get(); }
  [[gnu::cold]] bool is_intact() override;
  [[gnu::cold]] bool watch_wake_fd(int fd) override;
  bool set_alarm(double delay) override;

 protected:
  // True if the next wait is more than a call of epoll_wait.
  bool has_detour() const { return !probes_.empty() || only_ghosts_fire_; }

 private:
  // Whether probing has lately saved more than it cost, for reading and for writing.
  struct probe_account {
    // In probes. One adds about a third of an epoll_ctl's cost, at worst.
    static constexpr int first_credit = 32;
    static constexpr int most_credit = 1024;
    static constexpr int credit_for_a_saved_call = 3;
    // Without credit, a probe now and then finds out whether things have changed.
    static constexpr unsigned refusals_per_trial = 64;

    int credit = first_credit;
    unsigned refusals = 0;

    bool spend();
    void earn();
  };

  static constexpr int inline_events = 16;

  int fetch(int milliseconds) {
    found_ = epoll_wait(epoll_.get(), events_, capacity_, milliseconds);
    return wait_result(found_);
  }
  int wait_with_probes();
  [[gnu::cold]] int wait_past_ghosts(double timeout);
  int block(double timeout);
  bool deliver_events();
  [[gnu::cold]] void discard(int fd, uint16_t generation);
  void settle_probes();
  bool add_probe(int fd);
  probe_account& account_for(const descriptor& entry);
  bool is_own(int fd) const;
  int enrol(int fd);
  int control(int operation, int fd, uint32_t events, uint64_t data);
  int watch_edges(int fd, uint64_t token);

  sys::owned_fd epoll_;
  sys::owned_fd alarm_;
  // Watches epoll_ for edges, so that a wait can sleep although ghosts keep epoll_ readable.
  sys::owned_fd ghost_filter_;
  int wake_fd_ = -1;
  bool only_ghosts_fire_ = false;
  bool alarm_refused_ = false;
  int found_ = 0;
  uint32_t ghost_debt_ = 0;

  // The probes of the coming wait. The first `carried_` were ready in the last one, and are not
  // registered yet. There is always room for one more entry, the epoll descriptor.
  sys::array<pollfd> probes_;
  uint32_t carried_ = 0;
  probe_account accounts_[2];

  sys::array<epoll_event> larger_buffer_;
  epoll_event* events_ = first_buffer_;
  int capacity_ = inline_events;
  epoll_event first_buffer_[inline_events];
};

}  // namespace evloom::backend

#endif
