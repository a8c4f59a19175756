#include "world/posix/sigchld.hpp"

#include <dlfcn.h>
#include <evx.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>
#include <utility>

namespace evloom::detail {
namespace {

using disposition = struct sigaction;

constinit std::mutex guards_mutex;
constinit std::size_t guards_held = 0;
// The program's own, while any guard is held.
constinit disposition replaced{};

disposition current_disposition() noexcept {
  disposition found{};
  ::sigaction(SIGCHLD, nullptr, &found);
  return found;
}

bool discards_statuses(const disposition& action) noexcept {
  return action.sa_handler == SIG_IGN || (action.sa_flags & SA_NOCLDWAIT) != 0;
}

disposition keeping_statuses(disposition action) noexcept {
  if (action.sa_handler == SIG_IGN) action.sa_handler = SIG_DFL;
  action.sa_flags &= ~SA_NOCLDWAIT;
  return action;
}

const void* library_at(const void* address) noexcept {
  Dl_info found{};
  return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

}  // namespace

bool core_reaps_children() noexcept {
  const auto handler = current_disposition().sa_handler;
  if (handler == SIG_IGN) return false;
  // With EVFLAG_SIGNALFD the default loop has no handler.
  if (handler == SIG_DFL) return ev_default_loop_ptr != nullptr;
  return library_at(reinterpret_cast<const void*>(handler)) == library_at(evx_version());
}

bool zombie_guard::kernel_reaps() noexcept {
  const std::lock_guard held(guards_mutex);
  return guards_held != 0 || discards_statuses(current_disposition());
}

void zombie_guard::hold() noexcept {
  const std::lock_guard held(guards_mutex);
  if (is_held_) return;
  const disposition found = current_disposition();
  if (discards_statuses(found)) {
    replaced = found;
    const disposition keeping = keeping_statuses(found);
    ::sigaction(SIGCHLD, &keeping, nullptr);
  } else if (guards_held == 0) {
    return;
  }
  is_held_ = true;
  ++guards_held;
}

void zombie_guard::release() noexcept {
  if (!std::exchange(is_held_, false)) return;
  const std::lock_guard held(guards_mutex);
  if (--guards_held != 0) return;
  // A handler that the program has set meanwhile stays.
  if (current_disposition().sa_handler != keeping_statuses(replaced).sa_handler) return;
  ::sigaction(SIGCHLD, &replaced, nullptr);
  // The program expects no zombies of the children that it has started in other ways.
  while (::waitpid(-1, nullptr, WNOHANG) > 0) {
  }
}

}  // namespace evloom::detail
