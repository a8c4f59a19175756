// ev_once: an ev_io and an ev_timer that the loop owns.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void start_once(loop& owner, int fd, int events, double timeout, request_callback callback,
                void* arg);

}  // namespace evloom::core
