#pragma once

#include "evloom/detail/descriptor.hpp"

namespace evloom::lowlevel {

// Owns a descriptor of any kind that came from another process, until something adopts it:
//   connection::adopt(loose.release())
class EVLOOM_API loose_descriptor : public detail::descriptor {
 public:
  using descriptor::descriptor;

  // The number becomes the caller's to close. -1 if there is none.
  [[nodiscard]] int release() noexcept;
};

}  // namespace evloom::lowlevel
