// What can be known about a program before it runs.
#pragma once

#include <string>

namespace evloom::cli {

inline constexpr int not_executable_status = 126;
inline constexpr int not_found_status = 127;

struct program {
  std::string path;
  // What a script names after "#!".
  std::string interpreter;
  // Why evloom cannot get inside, as a whole sentence; empty if nothing is against it.
  std::string obstacle;
  // The loader would ignore the request, or complain about it.
  bool refuses_preloading = false;
  bool links_libev = false;
};

// Searches PATH as a shell does, and fails with a shell's status.
program examine_program(const std::string& name);

}  // namespace evloom::cli
