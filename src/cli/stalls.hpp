#pragma once

#include <map>

#include "cli/symbols.hpp"

namespace evloom::cli {

// Prints a line for each callback that held its loop past the limit, or is holding it still.
class stall_reporter {
 public:
  stall_reporter(std::uint64_t limit_ns, symbols& names) : limit_ns_(limit_ns), names_(names) {}

  // `over`: the loop, or its process, has ended.
  void collect(inspect::loop_slot& slot, bool over);

 private:
  void report(const inspect::loop_slot& slot, const inspect::watcher_record& watcher,
              const std::string& deed);

  struct sighting {
    std::uint64_t since_ns = 0;
    std::uint64_t held_ns = 0;
    bool reported = false;
  };

  std::uint64_t limit_ns_;
  symbols& names_;
  std::map<const inspect::loop_slot*, sighting> running_;
};

}  // namespace evloom::cli
