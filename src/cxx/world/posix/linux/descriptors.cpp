#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdio>

#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// Opening a pseudo-terminal's master again would make a new one.
bool is_master(int terminal) noexcept {
  unsigned index = 0;
  return ::ioctl(terminal, TIOCGPTN, &index) == 0;
}

// /dev/tty and /dev/console lead to whichever terminal is current.
bool is_same_terminal(int one, int other) noexcept {
  unsigned first = 0;
  unsigned second = 0;
  return ::ioctl(one, TIOCGDEV, &first) == 0 && ::ioctl(other, TIOCGDEV, &second) == 0 &&
         first == second;
}

}  // namespace

// Unnamed pipes take this flag since Linux 6.4. So do some devices, such as /dev/null and tun.
outcome transfer_with_nowait(int number, direction way, std::span<const iovec> parts) noexcept {
  const auto call = way == direction::in ? ::preadv2 : ::pwritev2;
  return outcome_of(call(number, parts.data(), static_cast<int>(parts.size()), -1, RWF_NOWAIT));
}

private_fd open_twin(const descriptor_state& state, int flags) noexcept {
  const bool terminal = state.kind == medium::terminal;
  if (state.kind == medium::device || (terminal && is_master(state.number))) return {};
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", state.number);
  private_fd twin(::open(path.data(), (flags & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
  if (terminal && twin.is_open() && !is_same_terminal(state.number, twin.number())) return {};
  return twin;
}

}  // namespace evloom::detail
