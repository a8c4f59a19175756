// Frames and buffers are kept for reuse only while the thread has a loop, or runs a simulation.
#pragma once

#include <string>

#include "task/probe.hpp"

namespace evloom::detail {

void start_caching_frames() noexcept;
void stop_caching_frames() noexcept;
void start_caching_buffers() noexcept;
void stop_caching_buffers() noexcept;

// For a thread that may have no loop.
class caching_memory {
 public:
  caching_memory() noexcept;
  caching_memory(const caching_memory&) = delete;
  caching_memory& operator=(const caching_memory&) = delete;
  ~caching_memory();
};

// False under ASan, from which reuse would hide a use after free.
bool may_reuse_memory() noexcept;

// Fixed for the life of the process.
inline bool observer_is_loaded() noexcept { return probe::evloom_attach_tasks_1 != nullptr; }

// Precedes each block from allocate_frame, but only if the observer is loaded.
struct block_note {
  std::size_t size;
  // The rest is for a task's frame.
  std::uint64_t started_ns;
  std::uint64_t suspended_ns;
  // Its own, or that of the task that awaits it.
  const std::string* name;
};

inline block_note& note_before(const void* block) noexcept {
  return static_cast<block_note*>(const_cast<void*>(block))[-1];
}

}  // namespace evloom::detail
