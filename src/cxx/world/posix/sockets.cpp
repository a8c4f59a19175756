#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "world/option_names.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

int type_of(medium kind) noexcept { return kind == medium::datagram ? SOCK_DGRAM : SOCK_STREAM; }

// Removes the file of a Unix socket that nobody has open any more. Gives what kept it from telling.
result<void> remove_if_stale(const address& where, int type) noexcept {
  const char* const path = reinterpret_cast<const sockaddr_un*>(where.native())->sun_path;
  struct stat status {};
  if (::lstat(path, &status) != 0) return system_error_code(errno == ENOMEM ? ENOMEM : 0);
  if (!S_ISSOCK(status.st_mode)) return {};
  // A socket of the other type is refused with EPROTOTYPE, so a live server sees no connection.
  const int probe = new_socket(AF_UNIX, type == SOCK_DGRAM ? SOCK_STREAM : SOCK_DGRAM);
  if (probe < 0) return system_error_code();
  const int answer = ::connect(probe, where.native(), where.native_size()) == 0 ? 0 : errno;
  ::close(probe);
  if (answer == ECONNREFUSED) ::unlink(path);
  return system_error_code(answer == ENOBUFS || answer == ENOMEM ? answer : 0);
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
  const int number = new_socket(family, type_of(kind));
  if (number < 0) return system_error_code();
  return own_number(number, kind, {.segments = can_segment(number, kind)});
}

opened_pair posix_world::open_socket_pair() noexcept {
  std::array<int, 2> numbers{};
  if (new_socket_pair(SOCK_STREAM, numbers) != 0) return system_error_code();
  return own_numbers(numbers, medium::socket);
}

result<void> posix_world::set_option(descriptor_state& socket, int level, int name,
                                     const_buffer value) noexcept {
  if (name == option_name::absent) return std::errc::no_protocol_option;
  return status_of(
      ::setsockopt(socket.number, level, name, value.data(), static_cast<socklen_t>(value.size())));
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

outcome posix_world::shutdown_write(descriptor_state& socket) noexcept {
  return outcome_of(::shutdown(socket.number, SHUT_WR));
}

result<address> posix_world::local_address(descriptor_state& socket) noexcept {
  return address_from([&](sockaddr* native, socklen_t* size) {
    return ::getsockname(socket.number, native, size);
  });
}

opened posix_world::own_accepted(int number) noexcept {
  const opened made = own_number(number, medium::socket);
  if (made) remember_peer(**made);
  return made;
}

outcome posix_world::connect(descriptor_state& socket, const address& where, bool again) noexcept {
  if (again) {
    int error = 0;
    const result<void> asked = get_option(socket, SOL_SOCKET, SO_ERROR, {&error, sizeof error});
    if (!asked || error != 0) return asked ? -error : -asked.error().value();
  }
  const int error = begin_connecting(socket, where) == 0 ? EISCONN : errno;
  switch (error) {
    case EISCONN: remember_peer(socket); return 0;
    case EINPROGRESS:
    case EALREADY:
    case EINTR: return -EAGAIN;
    case EAGAIN: return -ENOBUFS;
    default: return -error;
  }
}

}  // namespace evloom::detail
