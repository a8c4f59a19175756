// From clone to exec.
//
// posix_spawn will not do. Between its return and pidfd_open a quick child can be reaped by any
// thread's waitpid(-1), and its status is then gone; pidfd_spawn needs glibc 2.39. Nor does either
// say whether it was the program or the directory that was missing.
#pragma once

#include <array>

#include "world/posix/child_handle.hpp"

namespace evloom::detail {

class launch {
 public:
  // All must outlive it. `pipe_ends` are the child's, and above the standard numbers.
  launch(const std::vector<std::string>& arguments, const process_options& options,
         const std::array<int, 3>& pipe_ends);

  // An error means that there is no child, and that nothing of the program has run.
  result<child_handle> start(bool with_pidfd) noexcept;
  // Whether the last `start` failed before there was a process.
  bool was_refused() const noexcept { return step_ == step::cloning; }

 private:
  enum class step : std::uint8_t { cloning, entering_directory, executing };

  static int run_in_child(void* self) noexcept;
  bool prepare_child() noexcept;
  bool route(int standard, stdio where) const noexcept;

  const process_options& options_;
  const std::array<int, 3>& pipe_ends_;
  // Where the program may be, in the order of PATH.
  std::vector<std::string> places_;
  std::vector<const char*> arguments_;
  std::vector<const char*> variables_;
  // The child writes these two.
  step step_ = step::cloning;
  int error_ = 0;
};

}  // namespace evloom::detail
