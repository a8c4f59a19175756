#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

int type_of(medium kind) noexcept { return kind == medium::datagram ? SOCK_DGRAM : SOCK_STREAM; }

// Removes the file of a Unix socket that nobody has open any more. Gives what kept it from telling.
result<void> remove_if_stale(const address& where, int type) noexcept {
  const char* const path = reinterpret_cast<const sockaddr_un*>(where.native())->sun_path;
  struct stat status {};
  if (::lstat(path, &status) != 0) return system_error_code(errno == ENOMEM ? ENOMEM : 0);
  if (!S_ISSOCK(status.st_mode)) return {};
  // A socket of the other type is refused with EPROTOTYPE, so a live server sees no connection.
  const int probe =
      ::socket(AF_UNIX, (type == SOCK_DGRAM ? SOCK_STREAM : SOCK_DGRAM) | socket_flags, 0);
  if (probe < 0) return system_error_code();
  const int answer = ::connect(probe, where.native(), where.native_size()) == 0 ? 0 : errno;
  ::close(probe);
  if (answer == ECONNREFUSED) ::unlink(path);
  return system_error_code(answer == ENOBUFS || answer == ENOMEM ? answer : 0);
}

// Other protocols, and Linux before 4.18, ignore the request in a message, and would send the whole
// buffer as one datagram. A size that the program has set itself is not to be overridden.
bool can_segment(int number, medium kind) noexcept {
  int bytes = 0;
  socklen_t size = sizeof bytes;
  return kind == medium::datagram &&
         ::getsockopt(number, SOL_UDP, UDP_SEGMENT, &bytes, &size) == 0 && bytes == 0;
}

template <class Ask>
result<address> address_from(Ask ask) noexcept {
  sockaddr_storage storage{};
  auto* const native = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (ask(native, &size) != 0) return system_error_code();
  return address(native, size);
}

}  // namespace

opened posix_world::adopt_socket(int number, medium kind) noexcept {
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &size) != 0)
    return close_after_error(number);
  if (type != type_of(kind)) {
    ::close(number);
    return std::errc::wrong_protocol_type;
  }
  const int flags = ::fcntl(number, F_GETFL);
  if (flags < 0) return close_after_error(number);
  // Only accept has no flag of its own for not waiting.
  if (kind == medium::listener && ::fcntl(number, F_SETFL, flags | O_NONBLOCK) != 0) {
    return close_after_error(number);
  }
  return own_number(
      number, kind,
      {.may_block = (flags & O_NONBLOCK) == 0, .segments = can_segment(number, kind)});
}

opened posix_world::open_socket(int family, medium kind) noexcept {
  const int number = ::socket(family, type_of(kind) | socket_flags, 0);
  if (number < 0) return system_error_code();
  return own_number(number, kind, {.segments = can_segment(number, kind)});
}

opened_pair posix_world::open_socket_pair() noexcept {
  std::array<int, 2> numbers{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, numbers.data()) != 0) {
    return system_error_code();
  }
  return own_numbers(numbers, medium::socket);
}

result<void> posix_world::set_option(descriptor_state& socket, int level, int name,
                                     const_buffer value) noexcept {
  return status_of(
      ::setsockopt(socket.number, level, name, value.data(), static_cast<socklen_t>(value.size())));
}

result<void> posix_world::get_option(descriptor_state& socket, int level, int name,
                                     mutable_buffer value) noexcept {
  auto size = static_cast<socklen_t>(value.size());
  return status_of(::getsockopt(socket.number, level, name, value.data(), &size));
}

result<void> posix_world::bind(descriptor_state& socket, const address& where) noexcept {
  const auto bind_now = [&] {
    return status_of(::bind(socket.number, where.native(), where.native_size()));
  };
  const result<void> bound = bind_now();
  if (where.family() != AF_UNIX || bound.error() != std::errc::address_in_use) return bound;
  const result<void> examined = remove_if_stale(where, type_of(socket.kind));
  return examined ? bind_now() : examined;
}

result<void> posix_world::listen(descriptor_state& socket, int backlog) noexcept {
  return status_of(::listen(socket.number, backlog));
}

std::optional<int> posix_world::backlog_of(descriptor_state& socket) noexcept {
  tcp_info info{};
  // For a listener, the kernel reports the backlog in this field.
  if (!get_option(socket, IPPROTO_TCP, TCP_INFO, {&info, sizeof info}) || info.tcpi_sacked == 0) {
    return std::nullopt;
  }
  return static_cast<int>(info.tcpi_sacked);
}

outcome posix_world::undelivered(descriptor_state& socket) noexcept {
  int bytes = 0;
  return ::ioctl(socket.number, SIOCOUTQ, &bytes) == 0 ? bytes : -errno;
}

outcome posix_world::shutdown_write(descriptor_state& socket) noexcept {
  return outcome_of(::shutdown(socket.number, SHUT_WR));
}

result<address> posix_world::local_address(descriptor_state& socket) noexcept {
  return address_from([&](sockaddr* native, socklen_t* size) {
    return ::getsockname(socket.number, native, size);
  });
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

outcome posix_world::accept(descriptor_state& socket) noexcept {
  return outcome_of(::accept4(socket.number, nullptr, nullptr, socket_flags));
}

opened posix_world::own_accepted(int number) noexcept { return own_number(number, medium::socket); }

outcome posix_world::connect(descriptor_state& socket, const address& where, bool again) noexcept {
  if (again) {
    int error = 0;
    const result<void> asked = get_option(socket, SOL_SOCKET, SO_ERROR, {&error, sizeof error});
    if (!asked || error != 0) return asked ? -error : -asked.error().value();
  }
  if (::connect(socket.number, where.native(), where.native_size()) == 0) return 0;
  switch (errno) {
    case EISCONN: return 0;
    case EINPROGRESS:
    case EALREADY:
    case EINTR: return -EAGAIN;
    case EAGAIN: return -ENOBUFS;
    default: return -errno;
  }
}

}  // namespace evloom::detail
