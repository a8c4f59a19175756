#include "world/posix/unblocked.hpp"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <climits>

#include "world/posix/extras.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

outcome plainly(int number, direction way, std::span<const iovec> parts) noexcept {
  const auto call = way == direction::in ? ::readv : ::writev;
  return outcome_of(call(number, parts.data(), static_cast<int>(parts.size())));
}

// -1 if the system refuses one, as it does another user's pipe. It is asked only once.
int twin_of(descriptor_state& state, int flags) noexcept {
  posix_extras* const extras = posix_extras::of(state);
  if (extras == nullptr) return -1;
  if (extras->twin == nullptr) {
    extras->twin.reset(new (std::nothrow) private_fd(open_twin(state, flags)));
  }
  return extras->twin != nullptr ? extras->twin->number() : -1;
}

// A terminal that polls as writable may have room for one byte only.
outcome with_flag_set(int number, int flags, direction way, std::span<const iovec> parts) noexcept {
  if (::fcntl(number, F_SETFL, flags | O_NONBLOCK) != 0) return -errno;
  const outcome made = plainly(number, way, parts);
  ::fcntl(number, F_SETFL, flags);
  return made;
}

// A pipe that polls as writable takes PIPE_BUF bytes without blocking.
std::span<iovec> first_page_of(std::span<iovec> parts) noexcept {
  std::size_t room = PIPE_BUF;
  for (iovec& part : parts) room -= part.iov_len = std::min(part.iov_len, room);
  return parts;
}

}  // namespace

int events_on(int number, int wanted) noexcept {
  pollfd asked{number, static_cast<short>(wanted), 0};
  return ::poll(&asked, 1, 0) == 1 ? asked.revents : 0;
}

outcome transfer_unblocked(descriptor_state& state, direction way,
                           std::span<iovec> parts) noexcept {
  const int number = state.number;
  if (!state.traits.may_block) return plainly(number, way, parts);
  if (state.kind != medium::terminal) {
    const outcome made = transfer_with_nowait(number, way, parts);
    if (made != -EOPNOTSUPP && made != -ENOSYS && made != -EPERM) return made;
  }
  const int flags = ::fcntl(number, F_GETFL);
  if (flags < 0) return -errno;
  if ((flags & O_NONBLOCK) != 0) return plainly(number, way, parts);

  const int events = events_on(number, way == direction::in ? POLLIN : POLLOUT);
  if (events == 0) return -EAGAIN;
  // After a hang-up, a terminal's twin would be a new session.
  const int twin = (events & (POLLHUP | POLLERR)) == 0 ? twin_of(state, flags) : -1;
  if (twin >= 0) return plainly(twin, way, parts);
  // To a device such as tun, each write is a packet, which must not be cut.
  const bool is_packet = state.kind == medium::device && way == direction::out;
  if (state.kind == medium::terminal || is_packet || (events & POLLNVAL) != 0) {
    return with_flag_set(number, flags, way, parts);
  }
  return plainly(number, way, way == direction::out ? first_page_of(parts) : parts);
}

}  // namespace evloom::detail
