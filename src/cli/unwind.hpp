// Finds the calls in a copied stack. libdw reads the call frame information, but the steps are
// taken here, as its own unwinder gives up at a frame whose frame pointer it was not told.
#pragma once

#include <map>
#include <vector>

#include "cli/code_file.hpp"
#include "cli/symbols.hpp"
#include "cli/thread_sample.hpp"

namespace evloom::cli {

struct call_chain {
  // Innermost first. Each lies within the instruction that is being executed.
  std::vector<file_position> frames;
  // It reaches the start of the thread.
  bool complete = false;
};

// Works from the files on disk, so also after the process has gone.
class unwinder {
 public:
  explicit unwinder(pid_t pid) : pid_(pid) {}

  call_chain unwind(const thread_sample& sample);

 private:
  class walk;
  code_file& file(const std::string& mapped_path);

  pid_t pid_;
  std::map<std::string, code_file> files_;
};

}  // namespace evloom::cli
