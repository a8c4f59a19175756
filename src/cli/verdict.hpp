// What --fail-on-stall makes of a run.
#pragma once

#include <optional>

#include "inspect/session.hpp"

namespace evloom::cli {

// The next below the statuses of timeout, env and the shell.
inline constexpr int stall_status = 123;

// The status that replaces the program's own, if any; it says why on stderr. Flush the session
// first.
std::optional<int> judge_stalls(inspect::session& shared, int wait_status);

}  // namespace evloom::cli
