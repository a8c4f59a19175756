// Running a program in a new process.
#pragma once

#include <array>
#include <cerrno>

#include "world/posix/child_handle.hpp"
#include "world/posix/sigchld.hpp"

namespace evloom::detail {

// All that needs memory, made before there is a child.
struct launch_plan {
  // All must outlive it.
  launch_plan(const std::vector<std::string>& words, const process_options& wanted,
              const std::array<int, 3>& far_ends);

  const process_options& options;
  // The child's, and above the standard numbers.
  const std::array<int, 3>& pipe_ends;
  // Where the program may be, in the order of PATH.
  std::vector<std::string> places;
  std::vector<const char*> arguments;
  // Empty for the parent's.
  std::vector<const char*> variables;
};

// Whether this error from one of the places leaves hope for the next.
inline bool lets_search_go_on(int error) noexcept {
  return error == ENOENT || error == EACCES || error == ENOTDIR || error == ENAMETOOLONG ||
         error == ESTALE || error == ENODEV || error == ETIMEDOUT;
}

// An error means that there is no child, and that nothing of the program has run. It holds the
// guard if the child's status would be lost otherwise.
result<child_handle> launch(const launch_plan& plan, zombie_guard& guard) noexcept;

}  // namespace evloom::detail
