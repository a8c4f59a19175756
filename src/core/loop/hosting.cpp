#include "core/loop/hosting.hpp"

#include "core/loop/recovery.hpp"
#include "core/loop/waiting.hpp"

namespace evloom::core {
namespace {

// prepare_for_outside_wait, and senders write to the descriptor until the loop next polls.
bool hand_over(loop& owner) {
  if (!owner.poller.is_open()) return false;
  owner.outer.note_descriptor_given_out();
  owner.poller.set_exposure(true, true);
  const bool has_work = prepare_for_outside_wait(owner);
  derive_paths(owner);
  owner.wake.word().begin_outside_sleep();
  return has_work || owner.wake.word().is_raised();
}

}  // namespace

[[gnu::noinline]] bool prepare_for_outside_wait(loop& owner) {
  return bring_poller_up_to_date(owner) || owner.wake.word().is_raised() ||
         owner.pending.has_held() || owner.extensions.have_work() ||
         owner.chores.has(chore::announce_fork);
}

void return_to_host(loop& owner) {
  // That program will ask again, and what it changes until then may save system calls.
  if (owner.outer.take_timeout_asked()) return owner.wake.word().begin_outside_sleep();
  hand_over(owner);
}

int descriptor_for_host(loop& owner) {
  hand_over(owner);
  return owner.poller.is_open() ? owner.poller.fd() : -1;
}

double timeout_for_host(loop& owner) {
  owner.outer.note_timeout_asked();
  if (hand_over(owner) || owner.pending.count() || owner.phases.has(phase::when_idle)) return 0;
  const double timeout = time_to_next_deadline(owner);
  // A stand-in has no descriptor to wait on.
  const bool must_poll = owner.chores.has(chore::restore_poller);
  return must_poll && (timeout < 0 || timeout > impaired_wait_seconds) ? impaired_wait_seconds
                                                                       : timeout;
}

}  // namespace evloom::core
