#include "core/watchers/signal.hpp"

#include "core/base/keyed_watchers.hpp"
#include "core/watchers/signal_hub.hpp"

#if EVLOOM_HAVE_LINUX_CALLS
#include <sys/signalfd.h>
#endif

namespace evloom::core {
namespace {

constexpr int past_last_signal = max_signal + 1;

// Highest first.
template <class Visit>
void for_each_signal(const signal_bits& set, Visit visit) {
  for (int signum = past_last_signal; (signum = set.highest_below(signum)) != 0;) visit(signum);
}

bool can_be_caught(int signum) {
  sigset_t set;
  sigemptyset(&set);
  // sigaddset also refuses the signals that the C library keeps for itself.
  return is_signal_number(signum) && signum < NSIG && signum != SIGKILL && signum != SIGSTOP &&
         sigaddset(&set, signum) == 0;
}

class signal_watchers final : public extension {
 public:
  static constexpr kind type = kind::signal;

  explicit signal_watchers(loop& owner) : extension(owner) {
    inbox_.owner = owner.handle();
    inbox_.wake = &owner.wake.word();
    signal_hub::add(inbox_);
  }

  // Returns 0 or an errno value.
  int add(ev_signal* watcher) {
    if (!watchers_.reserve_one()) return ENOMEM;
    if (!inbox_.wanted.has(watcher->signum)) {
      if (const int error = subscribe(watcher->signum, suits_signal_fd(watcher))) return error;
    }
    watchers_.add_reserved(watcher);
    owner_.ledger.admit(base(watcher));
    return 0;
  }

  void remove(ev_signal* watcher) {
    if (!watchers_.holds(watcher)) return;
    const int signum = watchers_.remove(watcher);
    owner_.ledger.retire();
    if (!watchers_.has(signum)) unsubscribe(signum);
  }

  void queue(int signum) {
    inbox_.raised.remove(signum);
    watchers_.for_each_with(
        signum, [this](ev_signal* each) { owner_.pending.push(base(each), EV_SIGNAL, type); });
  }

  int descriptor() const { return signal_fd_.get(); }

  bool has_uncollected() const {
    bool found = false;
    for_each_signal(inbox_.raised, [&](int signum) { found |= inbox_.wanted.has(signum); });
    return found;
  }

 private:
  // A signalfd sees SIGCHLD only if every thread blocks it, which a second loop cannot expect.
  // And while SIGCHLD is ignored, the kernel sends none and keeps no status.
  bool suits_signal_fd(ev_signal* watcher) const {
    if (!(owner_.flags & EVFLAG_SIGNALFD)) return false;
    return !is_hidden(base(watcher)) ||
           (owner_.reaps_every_child() && !signal_hub::is_ignored(watcher->signum));
  }

  int subscribe(int signum, bool by_signal_fd) {
    // A delivery from before the last stop is not this watcher's.
    inbox_.raised.remove(signum);
    inbox_.wanted.add(signum);
    if (by_signal_fd) {
      blocked_.add(signum);
      if (update_signal_fd()) {
        signal_hub::claim_blocking(signum, owner_.flags & EVFLAG_NOSIGMASK);
        return 0;
      }
      blocked_.remove(signum);
    }
    const int error = signal_hub::claim_handler(signum);
    if (error) inbox_.wanted.remove(signum);
    return error;
  }

  void unsubscribe(int signum) {
    inbox_.wanted.remove(signum);
    if (!blocked_.remove(signum)) return signal_hub::release_handler(signum, false);
    // A delivery that is still queued would take its default action once unblocked.
    read_signal_fd();
    if (!update_signal_fd()) fall_back_to_handler();
    signal_hub::release_blocking(signum, false);
  }

  // When the signalfd cannot be had, the handler takes over.
  void fall_back_to_handler() {
    signal_fd_.close(owner_);
    for_each_signal(blocked_, [this](int signum) {
      if (signal_hub::claim_handler(signum) != 0) return;
      blocked_.remove(signum);
      signal_hub::release_blocking(signum, false);
    });
  }

#if EVLOOM_HAVE_LINUX_CALLS

  // Whichever loop reads a signal takes it from the others' descriptors, so it is passed on.
  void read_signal_fd() {
    if (!signal_fd_.is_usable(owner_)) return;
    constexpr int most_reads = 64;
    signalfd_siginfo infos[8];
    ssize_t count = sizeof infos;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): read counts bytes.
    for (int reads = 0; count == sizeof infos && reads < most_reads; ++reads) {
      count = read(signal_fd_.get(), infos, sizeof infos);
      for (ssize_t index = 0; index < count / static_cast<ssize_t>(sizeof *infos); ++index)
        signal_hub::broadcast(static_cast<int>(infos[index].ssi_signo));
    }
  }

  static void on_signal_fd(loop& owner, ev_watcher* /*watcher*/, int revents) {
    signal_watchers& self = *owner.extensions.find<signal_watchers>();
    self.read_signal_fd();
    if (revents & EV_ERROR) self.fall_back_to_handler();
    owner.wake.queue_if_raised(owner.pending);
  }

  // Makes the signalfd read exactly the blocked signals.
  bool update_signal_fd() {
    // The mask belongs to the open file, which a parent may share. The rebuild will set it.
    if (signal_fd_.is_open() ? !signal_fd_.is_usable(owner_) : kernel_state_is_stale(owner_))
      return true;
    sigset_t mask;
    sigemptyset(&mask);
    for_each_signal(blocked_, [&](int signum) { sigaddset(&mask, signum); });
    if (signal_fd_.is_open()) return signalfd(signal_fd_.get(), &mask, 0) >= 0;
    const int opened = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
    return signal_fd_.open(owner_, opened, on_signal_fd) == 0;
  }

#else

  void read_signal_fd() {}
  bool update_signal_fd() { return false; }

#endif

  // The last queued runs first, and that is the lowest.
  void collect_flags() override {
    for_each_signal(inbox_.raised, [this](int signum) { queue(signum); });
  }

  void close_descriptors() override { signal_fd_.close(owner_); }

  void reopen_descriptors() override {
    if (blocked_.highest_below(past_last_signal) && !update_signal_fd()) fall_back_to_handler();
  }

  void destroy() override {
    signal_hub::remove(inbox_);
    for_each_signal(inbox_.wanted, [this](int signum) {
      if (blocked_.has(signum)) return signal_hub::release_blocking(signum, true);
      signal_hub::release_handler(signum, true);
    });
    sys::destroy(this);
  }

  void visit(const visitor& each) override { watchers_.visit(each, type); }

  void verify() override {
    watchers_.verify("a started ev_signal is active and keeps its signal");
    for (int signum = 1; signum <= max_signal; ++signum) {
      require(inbox_.wanted.has(signum) == watchers_.has(signum),
              "exactly the watched signals are wanted");
    }
  }

  signal_inbox inbox_;
  keyed_watchers<ev_signal, &ev_signal::signum> watchers_;
  // The wanted signals that arrive through signal_fd_, not through the handler.
  signal_bits blocked_;
  internal_fd signal_fd_;
};

}  // namespace

void start(loop& owner, ev_signal* watcher) {
  if (watcher->active) return;
  const auto refuse = [&](cause failure, int errnum) {
    owner.ledger.fail(base(watcher), kind::signal, failure, errnum);
  };
  if (!can_be_caught(watcher->signum)) return refuse(cause::bad_signal, EINVAL);
  if (const int error = owner.wake.open(owner)) return refuse(cause::no_wake_up, error);
  auto* signals = owner.extensions.obtain<signal_watchers>(owner);
  if (const int error = signals ? signals->add(watcher) : ENOMEM) refuse(cause::bad_signal, error);
}

void stop(loop& owner, ev_signal* watcher) {
  owner.pending.withdraw(base(watcher));
  if (auto* signals = owner.extensions.find<signal_watchers>()) signals->remove(watcher);
  watcher->active = 0;
}

void queue_signal(loop& owner, int signum) {
  auto* signals = owner.extensions.find<signal_watchers>();
  if (signals && is_signal_number(signum)) signals->queue(signum);
}

int signal_descriptor(const loop& owner) {
  const auto* signals = owner.extensions.find<signal_watchers>();
  return signals ? signals->descriptor() : -1;
}

bool has_uncollected_signal(const loop& owner) {
  const auto* signals = owner.extensions.find<signal_watchers>();
  return signals && signals->has_uncollected();
}

}  // namespace evloom::core
