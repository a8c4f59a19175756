#include "core/watchers/signal.hpp"

#include "core/kernel/wakeup.hpp"
#include "core/loop/recovery.hpp"

#if EVLOOM_HAVE_LINUX_CALLS
#include <sys/signalfd.h>
#endif

namespace evloom::core {
namespace {

constexpr int past_last_signal = max_signal + 1;

template <class Visit>
void for_each_signal(const signal_bits& set, Visit visit) {
  for (int signum = past_last_signal; (signum = set.highest_below(signum)) != 0;) visit(signum);
}

// When the signalfd cannot be had, the handler takes over.
void fall_back_to_handler(loop& owner) {
  signal_state& state = *owner.signals;
  state.signal_fd.close(owner);
  for_each_signal(state.blocked, [&](int signum) {
    if (signal_hub::claim_handler(signum) != 0) return;
    state.blocked.remove(signum);
    signal_hub::release_blocking(signum, false);
  });
}

#if EVLOOM_HAVE_LINUX_CALLS

// Whichever loop reads a signal takes it from the others' descriptors, so it is passed on.
void read_signal_fd(loop& owner) {
  if (!owner.signals->signal_fd.is_usable(owner)) return;
  constexpr int most_reads = 64;
  signalfd_siginfo infos[8];
  ssize_t count = sizeof infos;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): read counts bytes.
  for (int reads = 0; count == sizeof infos && reads < most_reads; ++reads) {
    count = read(owner.signals->signal_fd.get(), infos, sizeof infos);
    for (ssize_t index = 0; index < count / static_cast<ssize_t>(sizeof *infos); ++index) {
      signal_hub::broadcast(static_cast<int>(infos[index].ssi_signo));
    }
  }
}

void on_signal_fd(loop& owner, ev_watcher* /*watcher*/, int revents) {
  read_signal_fd(owner);
  if (revents & EV_ERROR) fall_back_to_handler(owner);
  if (owner.wake.is_raised()) queue_wake_up(owner);
}

// Makes the signalfd read exactly the blocked signals.
bool update_signal_fd(loop& owner) {
  signal_state& state = *owner.signals;
  // The mask belongs to the open file, which a parent may share. The rebuild will set it.
  if (state.signal_fd.is_open() ? !state.signal_fd.is_usable(owner) : kernel_state_is_stale(owner))
    return true;
  sigset_t mask;
  sigemptyset(&mask);
  for_each_signal(state.blocked, [&](int signum) { sigaddset(&mask, signum); });
  if (state.signal_fd.is_open()) return signalfd(state.signal_fd.get(), &mask, 0) >= 0;
  return state.signal_fd.open(owner, signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK),
                              on_signal_fd) == 0;
}

#else

void read_signal_fd(loop& /*owner*/) {}
bool update_signal_fd(loop& /*owner*/) { return false; }

#endif

bool can_be_caught(int signum) {
  sigset_t set;
  sigemptyset(&set);
  // sigaddset also refuses the signals that the C library keeps for itself.
  return is_signal_number(signum) && signum < NSIG && signum != SIGKILL && signum != SIGSTOP &&
         sigaddset(&set, signum) == 0;
}

int subscribe(loop& owner, int signum, bool by_signal_fd) {
  signal_state& state = *owner.signals;
  // A delivery from before the last stop is not this watcher's.
  state.inbox.raised.remove(signum);
  state.inbox.wanted.add(signum);
  if (by_signal_fd) {
    state.blocked.add(signum);
    if (update_signal_fd(owner)) {
      signal_hub::claim_blocking(signum, owner.flags & EVFLAG_NOSIGMASK);
      return 0;
    }
    state.blocked.remove(signum);
  }
  const int error = signal_hub::claim_handler(signum);
  if (error) state.inbox.wanted.remove(signum);
  return error;
}

void unsubscribe(loop& owner, int signum) {
  signal_state& state = *owner.signals;
  state.inbox.wanted.remove(signum);
  if (!state.blocked.remove(signum)) return signal_hub::release_handler(signum, false);
  // A delivery that is still queued would take its default action once unblocked.
  read_signal_fd(owner);
  if (!update_signal_fd(owner)) fall_back_to_handler(owner);
  signal_hub::release_blocking(signum, false);
}

}  // namespace

void start(loop& owner, ev_signal* watcher) {
  if (watcher->active) return;
  const auto refuse = [&](cause failure, int errnum) {
    fail(owner, base(watcher), kind::signal, errnum == ENOMEM ? cause::no_memory : failure, errnum);
  };
  const int signum = watcher->signum;
  if (!can_be_caught(signum)) return refuse(cause::bad_signal, EINVAL);
  if (const int error = open_wake_fd(owner)) return refuse(cause::no_wake_up, error);
  if (!owner.signals && (owner.signals = sys::create<signal_state>())) {
    owner.signals->inbox.wake = &owner.wake;
    signal_hub::add(owner.signals->inbox);
  }
  if (!owner.signals || !owner.signals->watchers.reserve_more())
    return refuse(cause::no_memory, ENOMEM);
  if (!owner.signals->inbox.wanted.has(signum)) {
    // A signalfd sees SIGCHLD only if every thread blocks it, which a second loop cannot expect.
    // And while SIGCHLD is ignored, the kernel sends none and keeps no status.
    const bool by_signal_fd =
        (owner.flags & EVFLAG_SIGNALFD) &&
        (!is_hidden(base(watcher)) || (owner.is_default && !signal_hub::is_ignored(signum)));
    if (const int error = subscribe(owner, signum, by_signal_fd))
      return refuse(cause::bad_signal, error);
  }
  watcher->active = owner.signals->watchers.insert_reserved(signum, watcher);
  admit(owner, base(watcher));
}

void stop(loop& owner, ev_signal* watcher) {
  owner.pending.withdraw(base(watcher));
  const keyed_lists::handle position = watcher->active;
  watcher->active = 0;
  if (!owner.signals || owner.signals->watchers.item(position) != watcher) return;
  keyed_lists& watchers = owner.signals->watchers;
  const auto signum = static_cast<int>(watchers.key(position));
  watchers.erase(position);
  --owner.references;
  if (!watchers.first(signum)) unsubscribe(owner, signum);
}

void queue_signal(loop& owner, int signum) {
  if (!owner.signals || !is_signal_number(signum)) return;
  owner.signals->inbox.raised.remove(signum);
  const keyed_lists& watchers = owner.signals->watchers;
  for (keyed_lists::handle each = watchers.first(signum); each; each = watchers.next(each)) {
    owner.pending.push(as<ev_watcher>(watchers.item(each)), EV_SIGNAL, kind::signal);
  }
}

// Highest first, so that the lowest runs first.
void collect_signals(loop& owner) {
  for_each_signal(owner.signals->inbox.raised, [&](int signum) { queue_signal(owner, signum); });
}

void rebuild_signals(loop& owner) {
  if (owner.signals->blocked.highest_below(past_last_signal) && !update_signal_fd(owner))
    fall_back_to_handler(owner);
}

void abandon_signals(loop& owner) {
  signal_state& state = *owner.signals;
  signal_hub::remove(state.inbox);
  for_each_signal(state.inbox.wanted, [&](int signum) {
    if (state.blocked.has(signum)) return signal_hub::release_blocking(signum, true);
    signal_hub::release_handler(signum, true);
  });
}

}  // namespace evloom::core
