#pragma once

#include <map>

#include "cli/stack_text.hpp"
#include "cli/stall_watch.hpp"
#include "cli/symbols.hpp"

namespace evloom::cli {

// Prints a line and a stack for each callback that held its loop past the limit, or is holding it
// still.
class stall_reporter {
 public:
  stall_reporter(inspect::session& shared, symbols& names)
      : shared_(shared), names_(names), watch_(shared) {}

  // `over`: the loop, or its process, has ended.
  void collect(inspect::loop_slot& slot, bool over);

 private:
  sampled_stall sampled(const inspect::loop_record& loop, std::uint64_t since_ns,
                        std::uint64_t end_ns);
  void report(const inspect::loop_slot& slot, const inspect::watcher_record& watcher,
              const std::string& deed, const sampled_stall& stall);

  struct sighting {
    std::uint64_t since_ns = 0;
    std::uint64_t held_ns = 0;
    bool reported = false;
  };

  inspect::session& shared_;
  symbols& names_;
  stall_watch watch_;
  std::map<const inspect::loop_slot*, sighting> running_;
};

}  // namespace evloom::cli
