#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {

// option_name::peer_credentials is SO_PEERCRED.
static_assert(sizeof(ucred) == sizeof(unix_domain::credentials));

// Other protocols, and Linux before 4.18, ignore the request in a message, and would send the whole
// buffer as one datagram. A size that the program has set itself is not to be overridden.
bool can_segment(int number, medium kind) noexcept {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  return kind == medium::datagram &&
         ::getsockopt(number, SOL_UDP, UDP_SEGMENT, &bytes, &size) == 0 && bytes == 0;
}

int begin_connecting(const descriptor_state& socket, const address& where) noexcept {
  return ::connect(socket.number, where.native(), where.native_size());
}

void remember_peer(descriptor_state&) noexcept {}

outcome send_one(const descriptor_state& socket, const msghdr& header) noexcept {
  return outcome_of(::sendmsg(socket.number, &header, send_flags));
}

result<void> posix_world::get_option(descriptor_state& socket, int level, int name,
                                     mutable_buffer value) noexcept {
  auto size = static_cast<socklen_t>(value.size());
  return status_of(::getsockopt(socket.number, level, name, value.data(), &size));
}

std::optional<int> posix_world::backlog_of(descriptor_state& socket) noexcept {
  tcp_info info{};
  // For a listener, the kernel reports the backlog in this field.
  if (!get_option(socket, IPPROTO_TCP, TCP_INFO, {&info, sizeof info}) || info.tcpi_sacked == 0) {
    return std::nullopt;
  }
  return static_cast<int>(info.tcpi_sacked);
}

result<address> posix_world::peer_address(descriptor_state& socket) noexcept {
  return address_from([&](sockaddr* native, socklen_t* size) {
    if (::getpeername(socket.number, native, size) == 0) return 0;
    // After a reset the kernel still has the address, and gives it to SO_PEERNAME (inet_getname).
    // That wants the exact size, which is that of the local address.
    if (errno != ENOTCONN || ::getsockname(socket.number, native, size) != 0) return -1;
    return ::getsockopt(socket.number, SOL_SOCKET, SO_PEERNAME, native, size);
  });
}

outcome posix_world::undelivered(descriptor_state& socket) noexcept {
  int bytes = 0;
  return ::ioctl(socket.number, SIOCOUTQ, &bytes) == 0 ? bytes : -errno;
}

}  // namespace evloom::detail
