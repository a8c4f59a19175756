#include "io/sockets.hpp"

#include <netinet/in.h>

namespace evloom::detail {

result<void> bind_socket(descriptor_state& socket, const address& where, bool reuse_port) noexcept {
  const bool internet = where.family() != AF_UNIX;
  result<void> done;
  // On UDP, SO_REUSEADDR would let a second server take over the port unnoticed.
  if (internet && socket.kind != medium::datagram) {
    done = set_number(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  if (done && internet && reuse_port) done = set_number(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  if (done && where.family() == AF_INET6) done = set_number(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return done ? socket.home->bind(socket, where) : done;
}

bool is_absent_here(std::error_code error) noexcept {
  return error == std::errc::address_family_not_supported ||
         error == std::errc::address_not_available;
}

result<address> local_address_of(descriptor_state* socket) noexcept {
  if (socket == nullptr) return errc::closed;
  return socket->home->local_address(*socket);
}

}  // namespace evloom::detail
