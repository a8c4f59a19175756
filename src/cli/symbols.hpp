#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "inspect/session.hpp"

namespace evloom::cli {

struct function_name {
  // Without its parameters; "FILE+0xOFFSET" where the symbols are stripped.
  std::string name;
  // Empty and 0 without debug information.
  std::string file;
  int line = 0;
  std::string module;

  // "FILE:LINE", or empty.
  std::string place() const;
};

// An address in the terms of the file that holds it. An empty path leaves it a bare address.
struct file_position {
  std::string path;
  std::uint64_t build_id = 0;
  std::uint64_t offset = 0;
};

// Names addresses from the files on disk, so it works after their process has gone.
class symbols {
 public:
  symbols();
  ~symbols();

  // The result lives as long as this object. A task is named as its program has said, symbols or
  // not.
  const function_name& function(const inspect::loop_slot& slot, std::uint64_t address);
  // The function and line of one instruction, and then of each call that was inlined to reach it.
  // Never empty. For the call that a return address follows, subtract 1.
  const std::vector<function_name>& lines(const inspect::loop_slot& slot, std::uint64_t address);
  const std::vector<function_name>& lines(const file_position& position, pid_t pid);
  // The name of a global or static variable, or empty.
  std::string variable(const inspect::loop_slot& slot, std::uint64_t address);

 private:
  class object_file;
  object_file& file_at(const std::string& path, std::uint64_t build_id, pid_t pid);

  std::map<std::pair<std::string, std::uint64_t>, std::unique_ptr<object_file>> files_;
  std::map<const function_name*, function_name> tasks_;
};

}  // namespace evloom::cli
