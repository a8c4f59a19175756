// Connections and listeners.
#include "evloom/net.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "endpoint.hpp"
#include "engine.hpp"

namespace evloom {
namespace {

using namespace std::chrono_literals;
using detail::medium;
using detail::system_error_code;

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr duration time_for_each_address = 2s;

// The kernel announces neither a free descriptor nor room in a Unix listener's backlog.
class back_off {
 public:
  auto wait() noexcept {
    return sleep_for(std::exchange(pause_, std::min<duration>(2 * pause_, 100ms)));
  }

 private:
  duration pause_ = 1ms;
};

bool set_option(int socket, int level, int name, int value) noexcept {
  return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
}

std::error_code close_after_error(int socket) noexcept {
  const std::error_code error = system_error_code();
  ::close(socket);
  return error;
}

// Whether `where` is the file of a Unix socket that nobody has open any more.
bool is_stale(const address& where, const char* path, int type) noexcept {
  struct stat status {};
  if (::lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  // A socket of the other type is refused with EPROTOTYPE, so a live server sees no connection.
  const int probe =
      ::socket(AF_UNIX, (type == SOCK_DGRAM ? SOCK_STREAM : SOCK_DGRAM) | socket_flags, 0);
  if (probe < 0) return false;
  const bool stale =
      ::connect(probe, where.native(), where.native_size()) != 0 && errno == ECONNREFUSED;
  ::close(probe);
  return stale;
}

result<listener> listen_now(const address& where, const listen_options& options) noexcept {
  const result<int> socket = detail::bind_socket(where, SOCK_STREAM, options.reuse_port);
  if (!socket) return socket.error();
  // Accepted sockets inherit it.
  if (where.family() != AF_UNIX) set_option(*socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (::listen(*socket, options.backlog) != 0) return close_after_error(*socket);
  return detail::own<listener>(*socket, medium::socket);
}

// accept passes on errors that belong to the new connection, which is then gone.
bool is_about_one_client(int error) noexcept {
  switch (error) {
    case EINTR:
    case ECONNABORTED:
    case EPROTO:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case ENOPROTOOPT:
    case EHOSTDOWN:
    case EHOSTUNREACH: return true;
    default: return false;
  }
}

bool is_shortage(int error) noexcept {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

}  // namespace

bool detail::is_absent_here(std::error_code error) noexcept {
  return error == std::errc::address_family_not_supported ||
         error == std::errc::address_not_available;
}

result<int> detail::bind_socket(const address& where, int type, bool reuse_port) noexcept {
  const int socket = ::socket(where.family(), type | socket_flags, 0);
  if (socket < 0) return system_error_code();
  const bool internet = where.family() != AF_UNIX;
  // On UDP, SO_REUSEADDR would let a second server take over the port unnoticed.
  if ((internet && type == SOCK_STREAM && !set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1)) ||
      (internet && reuse_port && !set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1)) ||
      (where.family() == AF_INET6 && !set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0))) {
    return close_after_error(socket);
  }
  if (::bind(socket, where.native(), where.native_size()) == 0) return socket;
  if (internet || errno != EADDRINUSE) return close_after_error(socket);
  const char* const path = reinterpret_cast<const sockaddr_un*>(where.native())->sun_path;
  if (is_stale(where, path, type)) ::unlink(path);
  if (::bind(socket, where.native(), where.native_size()) == 0) return socket;
  return close_after_error(socket);
}

result<address> detail::local_address_of(int socket) noexcept {
  if (socket < 0) return errc::closed;
  sockaddr_storage storage{};
  auto* const native = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (::getsockname(socket, native, &size) != 0) return system_error_code();
  return address(native, size);
}

result<void> detail::check_socket(int socket, int type) noexcept {
  int found = 0;
  socklen_t size = sizeof found;
  if (::getsockopt(socket, SOL_SOCKET, SO_TYPE, &found, &size) != 0) {
    return close_after_error(socket);
  }
  if (found == type) return {};
  ::close(socket);
  return std::errc::wrong_protocol_type;
}

result<connection> connection::adopt(int descriptor) noexcept {
  const result<void> checked = detail::check_socket(descriptor, SOCK_STREAM);
  if (!checked) return checked.error();
  return detail::own<connection>(descriptor, medium::socket);
}

result<void> connection::shutdown_write() noexcept {
  if (!is_open()) return errc::closed;
  if (state_->first[detail::descriptor_state::writing] != nullptr) return errc::busy;
  if (::shutdown(native(), SHUT_WR) != 0) return system_error_code();
  return {};
}

void connection::reset() noexcept {
  const linger at_once{1, 0};
  if (is_open()) ::setsockopt(native(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

result<address> connection::local_address() const noexcept {
  return detail::local_address_of(native());
}

result<address> connection::peer_address() const noexcept {
  if (!is_open()) return errc::closed;
  sockaddr_storage storage{};
  auto* const peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (::getpeername(native(), peer, &size) != 0) return system_error_code();
  return address(peer, size);
}

task<result<connection>> connect(address where) {
  const int socket = ::socket(where.family(), SOCK_STREAM | socket_flags, 0);
  if (socket < 0) co_return system_error_code();
  const result<detail::descriptor_state*> state = detail::own_descriptor(socket, medium::socket);
  if (!state) co_return state.error();
  connection made(*state);
  const detail::descriptor_hold hold(*state);
  if (where.family() != AF_UNIX) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  for (back_off pause;;) {
    if (::connect(socket, where.native(), where.native_size()) == 0) co_return made;
    if (errno == EINPROGRESS || errno == EINTR) break;
    if (errno != EAGAIN || where.family() != AF_UNIX) co_return system_error_code();
    co_await pause.wait();
  }
  const result<void> ready = co_await hold.until_writable();
  if (!ready) co_return ready.error();
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  if (error != 0) co_return system_error_code(error);
  co_return made;
}

task<result<connection>> connect(std::string where) {
  const result<std::vector<address>> found = co_await resolve(std::move(where));
  if (!found) co_return found.error();
  std::error_code telling_error;
  for (const address& each : *found) {
    const duration limit = &each == &found->back() ? duration::max() : time_for_each_address;
    result<connection> made = co_await with_timeout(limit, connect(each));
    if (made) co_return made;
    // That this machine lacks IPv6 says less than what the IPv4 address answered.
    if (!telling_error || detail::is_absent_here(telling_error)) telling_error = made.error();
  }
  co_return telling_error;
}

result<std::pair<connection, connection>> make_connection_pair() noexcept {
  std::array<int, 2> numbers{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | socket_flags, 0, numbers.data()) != 0) {
    return system_error_code();
  }
  result<connection> first = detail::own<connection>(numbers[0], medium::socket);
  result<connection> second = detail::own<connection>(numbers[1], medium::socket);
  if (!first || !second) return std::errc::not_enough_memory;
  return std::pair(std::move(*first), std::move(*second));
}

result<listener> listener::adopt(int descriptor) noexcept {
  const result<void> checked = detail::check_socket(descriptor, SOCK_STREAM);
  if (!checked) return checked.error();
  if (::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK) != 0) {
    return close_after_error(descriptor);
  }
  // A Unix socket refuses this, and has no such delay.
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  return detail::own<listener>(descriptor, medium::socket);
}

task<result<connection>> listener::accept() {
  const detail::descriptor_hold hold(state_);
  for (back_off pause; !hold.closed();) {
    const int socket = ::accept4(hold.number(), nullptr, nullptr, socket_flags);
    if (socket >= 0) co_return detail::own<connection>(socket, medium::socket);
    const int error = errno;
    if (is_shortage(error)) {
      co_await pause.wait();
    } else if (error == EAGAIN || is_about_one_client(error)) {
      const result<void> ready = co_await hold.until_readable();
      if (is_shortage(ready.error().value()) &&
          ready.error().category() == std::system_category()) {
        co_await pause.wait();
      } else if (!ready) {
        co_return ready.error();
      }
    } else {
      co_return system_error_code(error);
    }
  }
  co_return errc::closed;
}

result<std::vector<listener>> listener::split(std::size_t count) && {
  const result<address> where = local_address();
  if (!where) return where.error();
  if (count == 0) return std::errc::invalid_argument;
  const bool internet = where->family() != AF_UNIX;
  listen_options options{.reuse_port = true};
  if (internet && count > 1) {
    // Set only now, so that a second server on this port was refused and still will be.
    if (!set_option(native(), SOL_SOCKET, SO_REUSEPORT, 1)) return system_error_code();
    tcp_info info{};
    socklen_t size = sizeof info;
    // For a listener, the kernel reports the backlog in this field.
    if (::getsockopt(native(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_sacked != 0) {
      options.backlog = static_cast<int>(info.tcpi_sacked);
    }
  }
  std::vector<listener> all;
  while (all.size() + 1 < count) {
    // Unix sockets have no SO_REUSEPORT, so their listeners share one backlog.
    const int copy = internet ? -1 : ::fcntl(native(), F_DUPFD_CLOEXEC, 0);
    if (!internet && copy < 0) return system_error_code();
    result<listener> another =
        internet ? listen_now(*where, options) : detail::own<listener>(copy, medium::socket);
    if (!another) return another.error();
    all.push_back(std::move(*another));
  }
  all.push_back(std::move(*this));
  return all;
}

result<address> listener::local_address() const noexcept {
  return detail::local_address_of(native());
}

task<result<listener>> listen(address where, listen_options options) {
  co_return listen_now(where, options);
}

task<result<listener>> listen(std::string where, listen_options options) {
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  result<listener> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (detail::is_absent_here(made.error())) made = listen_now(each, options);
  }
  co_return made;
}

}  // namespace evloom
