// Reading and writing, for each medium.
#include <poll.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <climits>

#include "world/posix/posix_world.hpp"
#include "world/posix/sigpipe.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/unblocked.hpp"

namespace evloom::detail {
namespace {

// For a terminal that poll refuses. Only a process's own terminal can refuse it for being in the
// background, and a 0 is silence only if VMIN allows that.
bool reads_as_hung_up(int terminal, outcome made) noexcept {
  if (made == -EIO) return ::tcgetsid(terminal) != ::getsid(0);
  termios mode{};
  return ::tcgetattr(terminal, &mode) != 0 || mode.c_cc[VMIN] != 0;
}

// A hang-up reads as EIO on a pseudo-terminal's master and as 0 elsewhere (n_tty_read). But EIO
// also refuses a background process, and with VMIN at 0 silence reads as 0. In canonical mode a 0
// is the user's own end of file.
outcome interpret_terminal_read(int terminal, outcome made) noexcept {
  if (made != 0 && made != -EIO) return made;
  const int events = events_on(terminal, 0);
  if ((events & POLLNVAL) != 0 ? reads_as_hung_up(terminal, made) : (events & POLLHUP) != 0)
    return 0;
  termios mode{};
  if (made == 0 && ::tcgetattr(terminal, &mode) == 0 && (mode.c_lflag & ICANON) == 0)
    return -EAGAIN;
  return made;
}

// A master whose other side has gone takes bytes until it is full, and then polls as hung up.
outcome interpret_terminal_write(int terminal, outcome made) noexcept {
  return made == -EAGAIN && (events_on(terminal, 0) & POLLHUP) != 0 ? -EIO : made;
}

outcome write_vector(descriptor_state& state, std::span<iovec> parts, std::size_t total) noexcept {
  switch (state.kind) {
    case medium::file:
      return outcome_of(::writev(state.number, parts.data(), static_cast<int>(parts.size())));
    case medium::pipe: {
      const sigpipe_held quiet(state.number);
      return quiet.after(transfer_unblocked(state, direction::out, parts), total);
    }
    case medium::terminal:
      return interpret_terminal_write(state.number,
                                      transfer_unblocked(state, direction::out, parts));
    case medium::device: return transfer_unblocked(state, direction::out, parts);
    default: {
      msghdr message{};
      message.msg_iov = parts.data();
      message.msg_iovlen = static_cast<int>(parts.size());
      return outcome_of(::sendmsg(state.number, &message, send_flags));
    }
  }
}

}  // namespace

outcome posix_world::read(descriptor_state& state, mutable_buffer buffer) noexcept {
  // recv and send skip the file layer's checks.
  if (state.kind == medium::socket) {
    return outcome_of(::recv(state.number, buffer.data(), buffer.size(), MSG_DONTWAIT));
  }
  if (state.kind == medium::file) return read_file(state, buffer, {}, disk::may_wait);
  iovec whole{buffer.data(), buffer.size()};
  const outcome made = transfer_unblocked(state, direction::in, {&whole, 1});
  return state.kind == medium::terminal ? interpret_terminal_read(state.number, made) : made;
}

outcome posix_world::write(descriptor_state& state, std::span<const const_buffer> parts,
                           std::size_t skipped) noexcept {
  if (state.kind == medium::socket && parts.size() == 1) {
    return outcome_of(
        ::send(state.number, parts[0].data() + skipped, parts[0].size() - skipped, send_flags));
  }
  std::array<iovec, IOV_MAX> vector;
  std::size_t count = 0;
  std::size_t total = 0;
  for (const const_buffer& part : parts.first(std::min(parts.size(), vector.size()))) {
    vector[count] = {const_cast<std::byte*>(part.data()) + skipped, part.size() - skipped};
    total += vector[count++].iov_len;
    skipped = 0;
  }
  return write_vector(state, {vector.data(), count}, total);
}

}  // namespace evloom::detail
