// What `watchers` and `tasks` both say about loops.
#pragma once

#include <functional>

#include "cli/viewer.hpp"

namespace evloom::cli {

// Gives each loop a heading, and then either its answer or the reason why there is none.
void print_loops(pid_t pid, const program_view& view,
                 const std::function<void(const loop_view&)>& print_answer);

}  // namespace evloom::cli
