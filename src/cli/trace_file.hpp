// The file that a trace will go to. Opening it changes nothing that it holds: the monitor does
// that, once the program has started.
#pragma once

#include <string>

#include "cli/descriptor.hpp"

namespace evloom::cli {

struct trace_file {
  descriptor fd;
  bool replaces_content = false;
  // Empty unless the file was made for this trace.
  std::string new_path;

  // "-" is standard output, whose place standard error then takes.
  static trace_file open(const std::string& path);
  void remove_if_new() const;
};

}  // namespace evloom::cli
