// Sockets and pipes that no child inherits.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"

namespace evloom::detail {

#if EVLOOM_HAVE_CLOEXEC_FLAGS

int new_socket(int family, int type) noexcept {
  return ::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int new_socket_pair(int type, std::array<int, 2>& ends) noexcept {
  return ::socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data());
}

int new_pipe(std::array<int, 2>& ends, int flags) noexcept {
  return ::pipe2(ends.data(), O_CLOEXEC | flags);
}

outcome posix_world::accept(descriptor_state& socket) noexcept {
  return outcome_of(::accept4(socket.number, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

#else

// A child that another thread starts between the two steps inherits the descriptor.
namespace {

int with_flags(int number, int flags) noexcept {
  if (number < 0) return -1;
  if (::fcntl(number, F_SETFD, FD_CLOEXEC) == 0 && ::fcntl(number, F_SETFL, flags) == 0) {
    return number;
  }
  errno = close_after_error(number).value();
  return -1;
}

int both_with_flags(const std::array<int, 2>& ends, int flags) noexcept {
  for (const int index : {0, 1}) {
    if (with_flags(ends[index], flags) >= 0) continue;
    errno = close_after_error(ends[1 - index]).value();
    return -1;
  }
  return 0;
}

}  // namespace

int new_socket(int family, int type) noexcept {
  return with_flags(::socket(family, type, 0), O_NONBLOCK);
}

int new_socket_pair(int type, std::array<int, 2>& ends) noexcept {
  return ::socketpair(AF_UNIX, type, 0, ends.data()) == 0 ? both_with_flags(ends, O_NONBLOCK) : -1;
}

int new_pipe(std::array<int, 2>& ends, int flags) noexcept {
  return ::pipe(ends.data()) == 0 ? both_with_flags(ends, flags) : -1;
}

outcome posix_world::accept(descriptor_state& socket) noexcept {
  return outcome_of(with_flags(::accept(socket.number, nullptr, nullptr), O_NONBLOCK));
}

#endif

}  // namespace evloom::detail
