#include "core/watchers/signal_hub.hpp"

#include <pthread.h>

#include <csignal>

#include "sys/process.hpp"

namespace evloom::core {

int signal_bits::highest_below(int limit) const {
  for (int index = (limit - 2) / 32; limit > 1 && index >= 0; --index) {
    const int eligible = limit - 1 - 32 * index;
    const uint32_t bits = words_[index].load() & (eligible < 32 ? (1U << eligible) - 1 : ~0U);
    if (bits) return 32 * index + 32 - __builtin_clz(bits);
  }
  return 0;
}

namespace signal_hub {
namespace {

struct signal_record {
  struct sigaction earlier;
  int handler_claims;
  int blocking_claims;
  bool must_unblock;
  // Once a loop catches the signal, the handler serves the signalfd loops too, until all have left.
  // Blocking it would hide it from the first kind until one of the second kind runs.
  bool is_caught;
};

// Changed under the process lock. Broadcasts walk the list without it.
std::atomic<signal_inbox*> inboxes{nullptr};
std::atomic<std::atomic<uint32_t>*> broadcasts_under_way{nullptr};
signal_record records[max_signal + 1];

void on_signal(int signum) { broadcast(signum); }

bool is_our_handler(const struct sigaction& action) { return action.sa_handler == on_signal; }

// Returns whether it was blocked before.
bool change_mask(int how, int signum) {
  sigset_t one;
  sigset_t before;
  sigemptyset(&one);
  sigemptyset(&before);
  sigaddset(&one, signum);
  pthread_sigmask(how, &one, &before);
  return sigismember(&before, signum) == 1;
}

void undo_blocking(signal_record& record, int signum) {
  if (record.must_unblock) change_mask(SIG_UNBLOCK, signum);
  record.must_unblock = false;
}

struct sigaction action_for(int signum) {
  struct sigaction current {};
  sigaction(signum, nullptr, &current);
  return current;
}

void restore_if_unused(signal_record& record, int signum, bool abandoned) {
  if (record.handler_claims || record.blocking_claims) return;
  const struct sigaction current = action_for(signum);
  const bool must_restore = record.is_caught && is_our_handler(current);
  record.is_caught = false;
  // Destroying a loop must not make a signal fatal that the program still believes is handled.
  if (abandoned && (must_restore ? record.earlier : current).sa_handler == SIG_DFL) return;
  if (must_restore) sigaction(signum, &record.earlier, nullptr);
  undo_blocking(record, signum);
}

}  // namespace

void add(signal_inbox& inbox) {
  const sys::process_lock lock;
  broadcasts_under_way = &sys::this_process().signal_broadcasts;
  inbox.next = inboxes.load();
  inboxes = &inbox;
}

void remove(signal_inbox& inbox) {
  {
    const sys::process_lock lock;
    std::atomic<signal_inbox*>* link = &inboxes;
    while (link->load() != &inbox) link = &link->load()->next;
    *link = inbox.next.load();
  }
  while (broadcasts_under_way.load()->load() != 0) sys::back_off();
}

struct ev_loop* loop_for(int signum) {
  if (!is_signal_number(signum)) return nullptr;
  const sys::process_lock lock;
  for (const signal_inbox* inbox = inboxes.load(); inbox; inbox = inbox->next.load()) {
    if (inbox->wanted.has(signum)) return inbox->owner;
  }
  return nullptr;
}

void broadcast(int signum) {
  std::atomic<uint32_t>* under_way = broadcasts_under_way.load();
  if (!is_signal_number(signum) || !under_way) return;
  ++*under_way;
  for (signal_inbox* inbox = inboxes.load(); inbox; inbox = inbox->next.load()) {
    if (!inbox->wanted.has(signum)) continue;
    inbox->raised.add(signum);
    inbox->wake->raise(wake_word::flagged);
  }
  --*under_way;
}

int claim_handler(int signum) {
  const sys::process_lock lock;
  struct sigaction ours {};
  struct sigaction earlier {};
  ours.sa_handler = on_signal;
  ours.sa_flags = SA_RESTART;
  // No other handler may interrupt a broadcast and then never return to it.
  sigfillset(&ours.sa_mask);
  if (sigaction(signum, &ours, &earlier) != 0) return errno;
  signal_record& record = records[signum];
  if (!is_our_handler(earlier)) record.earlier = earlier;
  ++record.handler_claims;
  record.is_caught = true;
  undo_blocking(record, signum);
  return 0;
}

void release_handler(int signum, bool abandoned) {
  const sys::process_lock lock;
  signal_record& record = records[signum];
  --record.handler_claims;
  restore_if_unused(record, signum, abandoned);
}

void claim_blocking(int signum, bool keep_if_blocked) {
  const sys::process_lock lock;
  signal_record& record = records[signum];
  ++record.blocking_claims;
  if (record.is_caught) return;
  if (!change_mask(SIG_BLOCK, signum) || !keep_if_blocked) record.must_unblock = true;
}

void release_blocking(int signum, bool abandoned) {
  const sys::process_lock lock;
  signal_record& record = records[signum];
  --record.blocking_claims;
  restore_if_unused(record, signum, abandoned);
}

bool is_ignored(int signum) { return action_for(signum).sa_handler == SIG_IGN; }

}  // namespace signal_hub
}  // namespace evloom::core
