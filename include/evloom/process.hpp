#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "evloom/stream.hpp"
#include "evloom/task.hpp"

namespace evloom {
namespace detail {
class child_state;
}

// Where a child's standard descriptor leads.
enum class stdio {
  inherit,
  pipe,
  // /dev/null.
  null,
  // For `error` only: wherever `output` leads.
  output,
};

struct process_options {
  stdio input = stdio::inherit;
  stdio output = stdio::inherit;
  stdio error = stdio::inherit;
  // The parent's if empty.
  std::string directory{};
  // "NAME=value" entries that replace the parent's environment.
  std::optional<std::vector<std::string>> environment{};
  // Makes the child lead a process group, so that kill and the destructor reach its descendants.
  bool own_group = false;
};

struct exit_status {
  // -1 if a signal ended the child.
  int code = -1;
  // 0 if the child exited.
  int signal = 0;

  bool success() const noexcept { return code == 0; }
};

// A child process. Destroying it kills the child if it still runs, and leaves no zombie. It belongs
// to the thread that spawned it.
class EVLOOM_API process {
 public:
  // Runs arguments[0], found through PATH, with no shell in between. The child starts with every
  // signal unblocked and at its default.
  static result<process> spawn(const std::vector<std::string>& arguments,
                               const process_options& options = {});

  process(process&& other) noexcept;
  process& operator=(process&& other) noexcept;
  ~process();

  // Each is open only if its option was stdio::pipe. Close input() to end the child's input.
  byte_stream& input() noexcept { return input_; }
  byte_stream& output() noexcept { return output_; }
  byte_stream& error() noexcept { return error_; }

  // May be awaited any number of times. Cancelling it leaves the child running.
  task<result<exit_status>> wait();
  // Once the child has ended, this reaches only what is left of its own group.
  result<void> kill(int signal = SIGTERM) noexcept;
  pid_t id() const noexcept;

 private:
  process() noexcept = default;

  detail::child_state* child_ = nullptr;
  byte_stream input_;
  byte_stream output_;
  byte_stream error_;
};

}  // namespace evloom
