#pragma once

#include <cstddef>

namespace bench {

// The owner of callbacks that have nothing to do but be counted.
struct counter {
  void add() { ++calls; }
  std::size_t calls = 0;
};

}  // namespace bench
