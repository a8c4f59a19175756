// The lines that follow a stall's own: what the thread was doing, and its stack.
#pragma once

#include <vector>

#include "cli/symbols.hpp"
#include "cli/thread_sample.hpp"

namespace evloom::cli {

struct sampled_stall {
  pid_t pid;
  std::uint64_t since_ns;
  std::uint64_t end_ns;
  // Oldest first.
  std::vector<thread_sample> samples;
};

// Of several stacks, shows the one that stands for the most time.
std::vector<std::string> stack_lines(const sampled_stall& stall, symbols& names);

}  // namespace evloom::cli
