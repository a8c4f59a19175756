#pragma once

#include "world/posix/child_handle.hpp"

namespace evloom::detail {

// Runs body(argument) in a new process that shares this one's memory, with every signal blocked,
// and waits until that has called exec or ended. `flags` are added to clone's.
result<child_handle> clone_child(int (*body)(void*), void* argument, int flags) noexcept;
// Whether a pidfd can be had that tells the status of a child which was reaped elsewhere.
bool kernel_keeps_statuses() noexcept;

}  // namespace evloom::detail
