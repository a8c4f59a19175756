#pragma once

#include <evloom/task.hpp>

namespace example {

// Serves until SIGTERM or SIGINT has drained it. `log_path` may be null.
evloom::task<> start_kv(const char* where, const char* log_path);

}  // namespace example
