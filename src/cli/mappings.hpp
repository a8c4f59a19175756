// The lines of /proc/PID/maps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace evloom::cli {

struct mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t file_offset = 0;
  bool executable = false;
  // Or a name such as "[vdso]", or empty.
  std::string path;
};

std::vector<mapping> parse_mappings(const std::string& maps);

// Null if nothing is mapped there.
const mapping* mapping_at(const std::vector<mapping>& mappings, std::uint64_t address);

}  // namespace evloom::cli
