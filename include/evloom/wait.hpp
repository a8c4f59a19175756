// Waiting once for something outside the process. Cancelling these has no other effect.
#pragma once

#include <string>

#include "evloom/result.hpp"
#include "evloom/task.hpp"

namespace evloom {

// For a descriptor that stays the caller's, and stays open during the wait.
EVLOOM_API task<result<void>> wait_readable(int descriptor);
EVLOOM_API task<result<void>> wait_writable(int descriptor);

// The signal is caught only during the wait. To miss none between waits, keep a signal_watcher
// that sets an event. Throws std::system_error for a signal that cannot be caught.
EVLOOM_API task<> wait_signal(int number);

// Ends when `path` appears, disappears or changes, compared with the start of the wait.
EVLOOM_API task<result<void>> wait_file_change(std::string path);

}  // namespace evloom
