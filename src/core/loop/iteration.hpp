// ev_run, from one iteration to the next.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

int run(loop& owner, int flags);

}  // namespace evloom::core
