// Frames and buffers are kept for reuse only while the thread has a loop.
#pragma once

namespace evloom::detail {

void start_caching_frames() noexcept;
void stop_caching_frames() noexcept;
void start_caching_buffers() noexcept;
void stop_caching_buffers() noexcept;

// False under ASan, from which reuse would hide a use after free.
bool may_reuse_memory() noexcept;

}  // namespace evloom::detail
