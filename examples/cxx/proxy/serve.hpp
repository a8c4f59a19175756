#pragma once

#include "common.hpp"

namespace example {

// Serves until SIGTERM has drained it.
task<> serve_proxy(const char* where, upstream_server target, duration idle_limit);

}  // namespace example
