// Descriptors and credentials over Unix sockets.
#include <fcntl.h>
#include <unistd.h>

#include "world/posix/control.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// For credentials and a security label, which come before the descriptors.
constexpr std::size_t leading_control_bytes = 512;
constexpr std::size_t control_bytes =
    leading_control_bytes + control_space(unix_domain::most_descriptors * sizeof(int));

void take_descriptors(world& outside, const cmsghdr& control, std::size_t most,
                      unix_domain::message& into) noexcept {
  for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= control.cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, data_of(control) + at, sizeof number);
    if (receive_as_cloexec == 0) ::fcntl(number, F_SETFD, FD_CLOEXEC);
    // Even one that is not wanted gets an owner, which knows whether closing it would block.
    lowlevel::loose_descriptor owner(outside.adopt_stream(number).value_or(nullptr));
    // After a gap, the positions of the rest would mislead.
    into.descriptors_lost |= !owner.is_open() || into.descriptors.size() == most;
    if (!into.descriptors_lost) into.descriptors.push_back(std::move(owner));
  }
}

#ifdef SCM_CREDENTIALS
void note_author(const cmsghdr& control, unix_domain::message& into) noexcept {
  // SCM_PIDFD, which comes with SO_PASSPIDFD from Linux 6.5 on.
  constexpr int control_with_pidfd = 4;
  if (ucred who{}; read_control(control, SOL_SOCKET, SCM_CREDENTIALS, who)) {
    into.author = {who.pid, who.uid, who.gid};
  } else if (int pidfd = -1; read_control(control, SOL_SOCKET, control_with_pidfd, pidfd)) {
    if (pidfd >= 0) ::close(pidfd);
  }
}
#else
void note_author(const cmsghdr&, unix_domain::message&) noexcept {}
#endif

}  // namespace

outcome posix_world::send_message(descriptor_state& socket, const outgoing_datagram& message,
                                  std::span<const int> descriptors) noexcept {
  if (descriptors.size() > unix_domain::most_descriptors) return -EINVAL;
  iovec part{const_cast<std::byte*>(message.buffer.data()), message.buffer.size()};
  control_room<control_bytes> control;
  msghdr header = header_for_sending(part, message.receiver);
  header.msg_control = &control;
  if (!descriptors.empty()) {
    add_control(header, SOL_SOCKET, SCM_RIGHTS, descriptors.data(), descriptors.size_bytes());
  }
  return send_one(socket, header);
}

outcome posix_world::receive_message(descriptor_state& socket, mutable_buffer buffer,
                                     std::size_t most, unix_domain::message& into) noexcept {
  iovec part{buffer.data(), buffer.size()};
  control_room<control_bytes> control;
  sockaddr_storage sender{};
  msghdr header = header_for_receiving(part, sender);
  header.msg_control = &control;
  header.msg_controllen = control_bytes;
  const ssize_t count = ::recvmsg(socket.number, &header, MSG_DONTWAIT | receive_as_cloexec);
  if (count < 0) return -errno;
  for (cmsghdr* each = CMSG_FIRSTHDR(&header); each != nullptr; each = next_control(header, each)) {
    if (each->cmsg_level == SOL_SOCKET && each->cmsg_type == SCM_RIGHTS) {
      take_descriptors(*this, *each, most, into);
    } else {
      note_author(*each, into);
    }
  }
  into.size = count;
  into.descriptors_lost |= (header.msg_flags & MSG_CTRUNC) != 0;
  if (socket.kind == medium::datagram) {
    into.sender = {reinterpret_cast<const sockaddr*>(&sender), header.msg_namelen};
    into.truncated = (header.msg_flags & MSG_TRUNC) != 0;
  }
  return count;
}

}  // namespace evloom::detail
