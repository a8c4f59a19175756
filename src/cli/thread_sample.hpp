// Copies of another process's thread, made without stopping or signalling it. Even a ptrace stop
// makes epoll_wait and socket calls with a timeout fail with EINTR, and cuts a large write short.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "cli/descriptor.hpp"

namespace evloom::cli {

// Registers go by their DWARF numbers, and the program counter comes last.
#ifdef __aarch64__
inline constexpr unsigned sp_register = 31;
inline constexpr unsigned pc_register = 32;
#else
inline constexpr unsigned sp_register = 7;
inline constexpr unsigned pc_register = 16;
#endif

using register_set = std::array<std::optional<std::uint64_t>, pc_register + 1>;

enum class thread_activity { running, in_system_call, suspended };

struct thread_sample {
  std::uint64_t taken_ns = 0;
  thread_activity activity = thread_activity::running;
  // Why there are no registers and no stack, and what would help.
  std::string obstacle;
  // Where in the kernel it sleeps, if that is all that can be had.
  std::string kernel_function;

  register_set registers;
  // From the stack pointer up.
  std::string stack;
  // The text of /proc/PID/maps.
  std::string maps;
};

// Of a thread that sleeps, the kernel gives only the stack pointer and the program counter. Of one
// that is running it gives nothing, and the result has no registers.
thread_sample sample_sleeping_thread(pid_t pid, pid_t thread, std::string maps);

// Has the kernel copy a thread's registers and stack in a timer interrupt, once it next runs.
class running_sampler {
 public:
  // Throws a failure that says why the system refuses.
  explicit running_sampler(pid_t thread);

  // The result has no maps.
  std::optional<thread_sample> take(int patience_ms);

 private:
  descriptor event_;
  std::unique_ptr<char, void (*)(char*)> ring_;
};

}  // namespace evloom::cli
