// State that a fork resets: which process this is, and the locks that its threads may hold.
#pragma once

#include <atomic>
#include <cstdint>

namespace evloom::sys {

// All zero in a new child, whose other threads are gone.
struct process_page {
  std::atomic<uint32_t> epoch;
  std::atomic<uint32_t> locked;
  std::atomic<uint32_t> signal_broadcasts;
};

// Sets fork detection up on first use.
process_page& this_process();

// A non-zero number that differs from the one in every ancestor. While `this_process().epoch`
// equals an earlier result, there has been no fork since.
uint32_t process_epoch();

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
