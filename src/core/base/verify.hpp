// What ev_verify checks with.
#pragma once

#include "sys/diagnostics.hpp"

namespace evloom::core {

using sys::debug_require;

inline void require(bool holds, const char* invariant) {
  if (!holds) sys::abort_with("ev_verify found this broken: ", invariant);
}

}  // namespace evloom::core
