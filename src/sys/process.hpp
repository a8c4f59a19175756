// State that a fork resets: which process this is, and the locks that its threads may hold.
#pragma once

#include <atomic>
#include <cstdint>

namespace evloom::sys {

// All zero in a new child, whose other threads are gone.
struct process_page {
  // Differs from the one in every ancestor, once a stamp has asked.
  std::atomic<uint32_t> epoch;
  std::atomic<uint32_t> locked;
  std::atomic<uint32_t> signal_broadcasts;
};

// Sets fork detection up on first use.
process_page& this_process();

// What this_process returns. It is here only so that a stamp can be checked without a call.
[[gnu::visibility("hidden")]] extern process_page* current_page;

// The fork detector: whatever must not outlive a fork carries a stamp of the process that it
// belongs to. A stamp says nothing until it has been renewed.
class process_stamp {
 public:
  void renew();
  bool is_current() const;
  // Needs no call. Where forks do not wipe the page it is always false, and is_current decides.
  bool is_certainly_current() const {
    return current_page->epoch.load(std::memory_order_relaxed) == epoch_;
  }

 private:
  uint32_t epoch_ = 0;
};

// Gives other threads time to finish something short.
void back_off();

// Guards what loops share: signal dispositions and child statuses. It is not recursive, and is
// never taken in a signal handler or held across a callback.
class process_lock {
 public:
  process_lock();
  process_lock(const process_lock&) = delete;
  process_lock& operator=(const process_lock&) = delete;
  ~process_lock();
};

// Null if the variable is unset, or the program is setuid or setgid.
const char* trusted_environment(const char* name);

}  // namespace evloom::sys
