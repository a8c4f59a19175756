// The process's side of signals: dispositions, and passing each signal to every loop that wants it.
#pragma once

#include <atomic>

#include "core/kernel/wake_word.hpp"
#include "ev.h"

namespace evloom::core {

// No supported system has a higher signal number.
inline constexpr int max_signal = 128;

constexpr bool is_signal_number(int signum) { return signum >= 1 && signum <= max_signal; }

// Safe in any thread and in signal handlers.
class signal_bits {
 public:
  void add(int signum) { word_of(signum).fetch_or(bit_of(signum)); }
  // Returns whether it was there.
  bool remove(int signum) {
    return has(signum) && (word_of(signum).fetch_and(~bit_of(signum)) & bit_of(signum));
  }
  bool has(int signum) const { return words_[(signum - 1) / 32].load() & bit_of(signum); }
  // The highest member below `limit`, or 0.
  int highest_below(int limit) const;

 private:
  static uint32_t bit_of(int signum) { return 1U << ((signum - 1) % 32); }
  std::atomic<uint32_t>& word_of(int signum) { return words_[(signum - 1) / 32]; }

  std::atomic<uint32_t> words_[max_signal / 32]{};
};

struct signal_inbox {
  struct ev_loop* owner = nullptr;
  wake_word* wake = nullptr;
  signal_bits wanted;
  signal_bits raised;
  std::atomic<signal_inbox*> next{nullptr};
};

namespace signal_hub {

void add(signal_inbox& inbox);
// Afterwards no handler, in any thread, still uses the inbox.
void remove(signal_inbox& inbox);

// The first in the list that wants it, or null.
struct ev_loop* loop_for(int signum);

// Safe in any thread and in signal handlers.
void broadcast(int signum);

// Each loop that catches a signal claims it once. Returns 0 or an errno value.
[[nodiscard]] int claim_handler(int signum);
// `abandoned` means that the loop is destroyed with the signal still watched.
void release_handler(int signum, bool abandoned);

// The same for loops that read it from a signalfd, for which this thread must block it.
void claim_blocking(int signum, bool keep_if_blocked);
void release_blocking(int signum, bool abandoned);

bool is_ignored(int signum);

}  // namespace signal_hub
}  // namespace evloom::core
