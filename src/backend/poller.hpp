// The seam between the loop and a kernel interface. A poller turns interest into system calls and
// their results into readiness. Timers, priorities and callbacks are not its business.
//
// In each iteration the loop calls change for every changed descriptor, flush if the poller asked
// for it, wait, and then collect. A poller is level-triggered and holds no file open.
#pragma once

#include <cerrno>
#include <cstdint>

#include "evx.h"
#include "sys/array.hpp"
#include "sys/clock.hpp"
#include "sys/platform.hpp"

namespace evloom::backend {

// One for each descriptor number, shared so that an event touches a single cache line.
struct descriptor {
  // The loop's.
  ev_io* watchers;
  int next_changed;
  uint8_t wanted : 4;  // EV_READ, EV_WRITE and EVX_URGENT. A poller reads it.
  uint8_t changed : 1;
  uint8_t fresh : 1;
  uint8_t crowded : 1;
  uint8_t internal : 1;
  // The poller's. Zero at first, and after reopen.
  uint8_t state;
  uint16_t generation;
};

// The loop, as a poller sees it. (Neither class has pure virtual functions or a virtual destructor,
// because those need the C++ runtime.)
class poller_host {
 public:
  // Covers every number that was ever passed to change. It may move between calls.
  sys::array<descriptor> descriptors;

  // Bits that are not wanted are ignored, and so are repeats.
  virtual void ready(int /*fd*/, int /*events*/) {}
  // Stops the descriptor's watchers with EV_ERROR. A change to no interest follows later.
  virtual void broken(int /*fd*/, int /*errnum*/) {}
};

class poller {
 public:
  explicit poller(poller_host& host) : host_(host) {}

  // Drops any kernel objects and makes new ones, with no interest, wake descriptor or alarm. It
  // follows creation, a fork and wants_reopen. The old objects may be shared with a parent or
  // closed by the program, so only owned_fd::close may touch them. Returns 0 or an errno value;
  // after a failure, change and wait must fail too.
  virtual int reopen() { return 0; }

  // Frees the poller, with the same care for its kernel objects.
  virtual void destroy() {}

  // `wanted` has changed, or the number is `fresh`: it may mean another file now. It may also be
  // closed already. Returns 0 or an errno value, which counts as broken.
  virtual int change(int /*fd*/, bool /*fresh*/) { return ENOSYS; }

  // Completes the changes, if wants_flush is set. Returns true if the next wait has results that
  // fd() does not show, or for which it wakes nobody.
  virtual bool flush() { return false; }

  // Blocks for at most `timeout` seconds (0, or sys::forever). It may end early, returning 0, with
  // nothing to report. Other threads may use the loop meanwhile, so it must not touch the host.
  // Returns 0 if collect has work, ETIMEDOUT, EINTR, or the errno value of a failure.
  virtual int wait(double /*timeout*/) { return ENOSYS; }

  // Reports all that the wait found, and whatever a full buffer hid. Returns true if the alarm
  // rang.
  virtual bool collect() { return false; }

  // Readable while wait has something to find, or -1. Only while `exposed` is it waited on.
  virtual int fd() { return -1; }

  // False once the program has closed the poller's descriptor. It may cost a system call.
  virtual bool is_intact() { return true; }

  // Optional: ends a wait after each write to the eventfd, which nobody reads. Otherwise the loop
  // watches it as it does any descriptor.
  virtual bool watch_wake_fd(int /*fd*/) { return false; }

  // Optional: a precise alarm that outlasts waits, for pollers whose own timeout is coarse. It
  // rings once, `delay` seconds from now; sys::forever cancels it.
  virtual bool set_alarm(double /*delay*/) { return false; }

  // Set by the loop: something else waits on fd(), so flush must leave all interest in the kernel.
  bool exposed = false;
  // Set by the loop, with `exposed`: that wait may begin although flush has returned true. While
  // this is not set, such a flush is always followed by wait and collect.
  bool unattended = false;
  // Set by the loop: how many descriptors have interest.
  uint32_t watched = 0;
  // Set and cleared by the poller.
  bool wants_flush = false;
  bool wants_reopen = false;

 protected:
  ~poller() = default;

  poller_host& host_;
};

// Each returns an unopened poller, or null for want of memory.
poller* create_select(poller_host& host);
poller* create_poll(poller_host& host);
[[gnu::cold]] poller* create_epoll(poller_host& host);
poller* create_kqueue(poller_host& host);
poller* create_port(poller_host& host);
[[gnu::cold]] poller* create_io_uring(poller_host& host);

unsigned supported();
unsigned recommended();
// What to use while `backend` does not work. It needs no descriptor.
unsigned stand_in_for(unsigned backend);
// Those whose poller has a descriptor, whether built in or not.
inline constexpr unsigned embeddable = EVBACKEND_EPOLL | EVBACKEND_PORT | EVBACKEND_IOURING |
                                       (EVLOOM_HAVE_LIBKQUEUE ? 0 : EVBACKEND_KQUEUE);

// Opens the backend with this EVBACKEND_* bit. Returns null and sets `error` if it cannot.
poller* open(unsigned backend, poller_host& host, int& error);

}  // namespace evloom::backend
