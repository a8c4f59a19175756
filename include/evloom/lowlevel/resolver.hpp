#pragma once

#include "evloom/address.hpp"

namespace evloom::lowlevel {

// Turns host names into addresses, for the loops whose loop_options point to it. It must outlive
// them. on_threads hands it to its loops too, so several threads may call it at once.
class resolver {
 public:
  virtual ~resolver() = default;

  // `host` is a valid name in lower case, never a number. Gives its addresses with `port` in them,
  // the best first. None means errc::host_not_found.
  virtual task<result<std::vector<address>>> look_up(std::string host,
                                                     std::uint16_t port) const = 0;
};

}  // namespace evloom::lowlevel
