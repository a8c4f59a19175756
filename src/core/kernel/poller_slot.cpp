#include "core/kernel/poller_slot.hpp"

namespace evloom::core {

poller_slot::~poller_slot() {
  if (poller_) poller_->destroy();
}

int poller_slot::open(unsigned flags) {
  debug_require(!poller_, "a poller slot is opened once");
  int error = ENOTSUP;
  for (unsigned backend = EVBACKEND_IOURING; backend; backend >>= 1) {
    if (!(flags & backend & backend::supported())) continue;
    poller_ = backend::open(backend, io_.as_host(), error);
    chosen_backend_ = active_backend_ = backend;
    // A lesser backend is no cure for a passing lack of memory.
    if (poller_ || error == ENOMEM) break;
  }
  return error;
}

bool poller_slot::set_alarm(double deadline, double delay_seconds) {
  const bool is_set = poller_->set_alarm(delay_seconds);
  alarm_ = is_set ? deadline : never;
  return is_set;
}

void poller_slot::cancel_alarm() {
  // Until the rebuild, the alarm may be a parent's.
  if (alarm_ < never && !chores_.has(chore::rebuild)) poller_->set_alarm(sys::forever);
  alarm_ = never;
}

void poller_slot::set_exposure(bool exposed, bool unattended) {
  debug_require(exposed || !unattended, "only an exposed poller is left unattended");
  if (!poller_) return;
  poller_->exposed = exposed;
  poller_->unattended = unattended;
}

void poller_slot::request_repair() {
  chores_.add(is_intact() ? chore::reopen_poller : chore::rebuild);
}

// The poller has no interest, wake descriptor or alarm now.
void poller_slot::start_afresh() {
  ++generation_;
  alarm_ = never;
  poller_->watched = 0;
  io_.resubmit_all();
  chores_.add(chore::attach_wake_fd);
}

bool poller_slot::switch_to(unsigned backend) {
  int error = 0;
  backend::poller* replacement = backend::open(backend, io_.as_host(), error);
  if (!replacement) return false;
  backend::poller* earlier = std::exchange(poller_, replacement);
  set_exposure(earlier->exposed, earlier->unattended);
  earlier->destroy();
  active_backend_ = backend;
  chores_.remove(chore::reopen_poller | chore::restore_poller);
  if (backend != chosen_backend_) chores_.add(chore::restore_poller);
  start_afresh();
  return true;
}

// poll and select need no descriptor, and a sandbox rarely refuses both.
bool poller_slot::use_stand_in(double now) {
  constexpr double first_delay_seconds = 0.05;
  constexpr double last_doubled_delay_seconds = 64;
  if (restore_delay_seconds_ < last_doubled_delay_seconds)
    restore_delay_seconds_ = 2 * restore_delay_seconds_ + first_delay_seconds;
  restore_at_ = now + restore_delay_seconds_;
  return switch_to(backend::stand_in_for(active_backend_));
}

void poller_slot::reopen(double now) {
  if (poller_->reopen() == 0) {
    chores_.remove(chore::reopen_poller);
  } else if (use_stand_in(now)) {
    return;
  }
  start_afresh();
}

void poller_slot::restore_if_due(double now) {
  constexpr double retry_seconds = 1;
  if (now >= restore_at_ && !switch_to(chosen_backend_)) restore_at_ = now + retry_seconds;
}

}  // namespace evloom::core
