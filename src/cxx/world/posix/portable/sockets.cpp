#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "world/option_names.hpp"
#include "world/posix/extras.hpp"
#include "world/posix/portable/socket_facts.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

result<int> domain_of(int socket) noexcept {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    return system_error_code();
  }
  return own.ss_family;
}

result<address> present_peer(int socket) noexcept {
  return address_from(
      [socket](sockaddr* native, socklen_t* size) { return ::getpeername(socket, native, size); });
}

// Only Linux takes a plain IPv4 address on an IPv6 socket (FreeBSD's udp6_send).
class fitted_address {
 public:
  fitted_address(const descriptor_state& socket, const sockaddr* given, socklen_t size) noexcept
      : given_(given), size_(size) {
    if (socket.kind != medium::datagram || size == 0 || given->sa_family != AF_INET) return;
    if (domain_of(socket.number).value_or(AF_UNSPEC) != AF_INET6) return;
    const auto& four = *reinterpret_cast<const sockaddr_in*>(given);
    mapped_.sin6_family = AF_INET6;
    mapped_.sin6_port = four.sin_port;
    mapped_.sin6_addr.s6_addr[10] = mapped_.sin6_addr.s6_addr[11] = 0xFF;
    std::memcpy(&mapped_.sin6_addr.s6_addr[12], &four.sin_addr, sizeof four.sin_addr);
    size_ = sizeof mapped_;
  }

  const sockaddr* native() const noexcept {
    return mapped_.sin6_family == AF_INET6 ? reinterpret_cast<const sockaddr*>(&mapped_) : given_;
  }
  socklen_t size() const noexcept { return size_; }

 private:
  const sockaddr* given_;
  socklen_t size_;
  sockaddr_in6 mapped_{};
};

template <class Value>
result<void> answer_with(const result<Value>& found, mutable_buffer value) noexcept {
  if (found) std::memcpy(value.data(), &*found, std::min(value.size(), sizeof(Value)));
  return found.error();
}

}  // namespace

bool can_segment(int, medium) noexcept { return false; }

int begin_connecting(const descriptor_state& socket, const address& where) noexcept {
  const fitted_address peer(socket, where.native(), where.native_size());
  return ::connect(socket.number, peer.native(), peer.size());
}

void remember_peer(descriptor_state& connection) noexcept {
  if (connection.kind != medium::socket) return;
  const result<address> peer = present_peer(connection.number);
  posix_extras* const extras = peer ? posix_extras::of(connection) : nullptr;
  if (extras != nullptr) extras->peer.reset(new (std::nothrow) address(*peer));
}

outcome send_one(const descriptor_state& socket, const msghdr& header) noexcept {
  const fitted_address receiver(socket, static_cast<const sockaddr*>(header.msg_name),
                                header.msg_namelen);
  msghdr fitted = header;
  fitted.msg_namelen = receiver.size();
  // The BSDs refuse a pointer that comes with a size of 0 (sendit).
  fitted.msg_name = receiver.size() != 0 ? const_cast<sockaddr*>(receiver.native()) : nullptr;
  if (fitted.msg_controllen == 0) fitted.msg_control = nullptr;
  const outcome made = outcome_of(::sendmsg(socket.number, &fitted, send_flags));
  // That is what they say when the receiver's or the interface's queue is full (send(2)).
  return made == -ENOBUFS && socket.kind == medium::datagram ? -EAGAIN : made;
}

result<void> posix_world::get_option(descriptor_state& socket, int level, int name,
                                     mutable_buffer value) noexcept {
  if (name == option_name::absent) return std::errc::no_protocol_option;
  if (level == SOL_SOCKET && name == option_name::domain) {
    return answer_with(domain_of(socket.number), value);
  }
  if (level == SOL_SOCKET && name == option_name::peer_credentials) {
    return answer_with(credentials_of_peer(socket.number), value);
  }
  auto size = static_cast<socklen_t>(value.size());
  return status_of(::getsockopt(socket.number, level, name, value.data(), &size));
}

// Only a listener that is split into several asks, and here they all share one socket.
std::optional<int> posix_world::backlog_of(descriptor_state&) noexcept { return std::nullopt; }

result<address> posix_world::peer_address(descriptor_state& socket) noexcept {
  const posix_extras* const extras = posix_extras::existing(socket);
  if (extras != nullptr && extras->peer != nullptr) return *extras->peer;
  return present_peer(socket.number);
}

outcome posix_world::undelivered(descriptor_state& socket) noexcept {
  return bytes_in_send_queue(socket.number);
}

}  // namespace evloom::detail
