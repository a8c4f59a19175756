#pragma once

namespace evloom::detail {

// Tells whether this is still the process that made it. A forked child has none of its parent's
// threads, and shares its rings and pipes.
class fork_mark {
 public:
  // Throws std::bad_alloc if the process cannot be told of its forks.
  fork_mark();
  bool is_inherited() const noexcept { return forks_ != forks_so_far_; }

 private:
  // Changed only in a child, while it has one thread.
  static inline unsigned forks_so_far_ = 0;
  unsigned forks_ = forks_so_far_;
};

}  // namespace evloom::detail
