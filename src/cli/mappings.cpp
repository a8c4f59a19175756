#include "cli/mappings.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <sstream>

namespace evloom::cli {

std::vector<mapping> parse_mappings(const std::string& maps) {
  std::vector<mapping> mappings;
  std::istringstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    mapping found;
    char access[5] = {};
    int path_start = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n",
                    &found.start, &found.end, access, &found.file_offset, &path_start) != 4)
      continue;
    found.executable = access[2] == 'x';
    found.path = line.substr(path_start);
    mappings.push_back(std::move(found));
  }
  return mappings;
}

const mapping* mapping_at(const std::vector<mapping>& mappings, std::uint64_t address) {
  const auto found = std::partition_point(mappings.begin(), mappings.end(),
                                          [&](const mapping& each) { return each.end <= address; });
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

}  // namespace evloom::cli
