#include "runtime/forks.hpp"

#include <pthread.h>

#include <new>

namespace evloom::detail {

fork_mark::fork_mark() {
  [[maybe_unused]] static const bool registered = [] {
    if (pthread_atfork(nullptr, nullptr, [] { ++forks_so_far_; }) != 0) throw std::bad_alloc();
    return true;
  }();
}

}  // namespace evloom::detail
