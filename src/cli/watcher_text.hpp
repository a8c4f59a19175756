// A watcher in words.
#pragma once

#include <optional>
#include <string>

#include "inspect/session.hpp"

namespace evloom::cli {

// "read", "write", "read+write" or "nothing".
const char* io_events_text(int events);
// "SIGTERM".
std::string signal_name(int number);

// What it waits for, such as "fd 5 read"; empty for the types that have nothing to set.
std::string watcher_detail(const inspect::watcher_record& watcher, bool with_deadline);

// Such as `task "janitor", resumed at line 7`.
std::string task_step_text(const inspect::watcher_record& step);

struct running_call {
  std::uint64_t since_ns;
  inspect::watcher_record watcher;
};

// The callback that holds the loop at this moment.
std::optional<running_call> running_call_of(const inspect::loop_record& loop);

}  // namespace evloom::cli
