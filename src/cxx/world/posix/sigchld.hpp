// What the program has done with SIGCHLD, as far as it decides who gets a child's status.
#pragma once

namespace evloom::detail {

// Whether the core reaps children, for its default loop or for somebody's ev_child. Only then can
// one more ev_child be started without taking the signal from the program.
bool core_reaps_children() noexcept;

// Under SIG_IGN or SA_NOCLDWAIT the kernel reaps children by itself. It does not while any of
// these is held; when the last has gone, the program's disposition is back.
class zombie_guard {
 public:
  // As the program has set it, whatever is held.
  static bool kernel_reaps() noexcept;

  zombie_guard() noexcept = default;
  zombie_guard(const zombie_guard&) = delete;
  zombie_guard& operator=(const zombie_guard&) = delete;
  ~zombie_guard() { release(); }

  // It changes nothing unless kernel_reaps.
  void hold() noexcept;
  void release() noexcept;

 private:
  bool is_held_ = false;
};

}  // namespace evloom::detail
