// Pipes for splice, kept for reuse.
#pragma once

#include <memory>
#include <vector>

#include "world/seam.hpp"

namespace evloom::detail {

class conduit_pool {
 public:
  conduit_pool() noexcept;
  ~conduit_pool();

  // Null if there is none to spare.
  conduit* borrow() noexcept;

 private:
  class pipe;
  void take_back(std::unique_ptr<pipe> empty) noexcept;

  std::vector<std::unique_ptr<pipe>> idle_;
};

}  // namespace evloom::detail
