// Turns the program's watchers into records.
#pragma once

#include <evx.h>

#include "inspect/session.hpp"

namespace evloom::inspect {

// Reads only the watcher, so it is cheap enough to precede every callback.
void describe(const evx_watcher_info& info, watcher_record& record);

// Appends to `target` what the kernel says that the descriptor is open on.
void describe_descriptor(int fd, watcher_record& record);

// Adds an active timer's remaining time, and asks the kernel what a descriptor is open on.
void describe_fully(struct ev_loop* loop, const evx_watcher_info& info, watcher_record& record);

}  // namespace evloom::inspect
