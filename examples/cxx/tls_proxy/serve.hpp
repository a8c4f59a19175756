#pragma once

#include <evloom/tls.hpp>

#include "common.hpp"

namespace example {

// Serves until SIGTERM has drained it.
task<> serve_tls_proxy(const char* where, upstream_server target, tls::identity files);

}  // namespace example
