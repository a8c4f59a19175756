#include "io/sockets.hpp"

#include <netinet/in.h>

#include "world/option_names.hpp"

namespace evloom::detail {

namespace {

// ":PORT" parses as IPv6, and stands for any address of either family.
address in_family(const address& local, int family) noexcept {
  if (local.family() != AF_INET6 || family != AF_INET) return local;
  const auto& six = *reinterpret_cast<const sockaddr_in6*>(local.native());
  if (!IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)) return local;
  sockaddr_in four{};
  four.sin_family = AF_INET;
  four.sin_port = six.sin6_port;
  return {reinterpret_cast<const sockaddr*>(&four), sizeof four};
}

}  // namespace

result<int> family_of(descriptor_state* socket) noexcept {
  if (const std::error_code unusable = check_usable(socket)) return unusable;
  int family = 0;
  const result<void> asked =
      socket->home->get_option(*socket, SOL_SOCKET, option_name::domain, {&family, sizeof family});
  if (!asked) return asked.error();
  return family;
}

result<void> prepare_to_bind(descriptor_state& socket, const address& where) noexcept {
  result<void> done;
  // On UDP, SO_REUSEADDR would let a second server take over the port unnoticed.
  if (where.family() != AF_UNIX && socket.kind != medium::datagram) {
    done = set_number(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  if (done && where.family() == AF_INET6) done = set_number(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return done;
}

result<void> prepare_to_connect(descriptor_state& socket, const address& peer,
                                const connection::connect_options& options) {
  const address from = in_family(options.from, peer.family());
  const bool binds = from.family() != AF_UNSPEC;
  if (binds && from.family() != peer.family()) return std::errc::address_family_not_supported;
  if (binds && from.family() != AF_UNIX && from.port() == 0 && socket.kind == medium::socket) {
    // A port that is picked only on connecting can be shared with connections to other peers.
    (void)set_number(socket, IPPROTO_IP, option_name::bind_without_port, 1);
  }
  result<void> done = binds ? prepare_to_bind(socket, from) : result<void>();
  if (done) done = set_options(socket, option_access::unpack(options.options));
  return done && binds ? socket.home->bind(socket, from) : done;
}

bool is_absent_here(std::error_code error) noexcept {
  return error == std::errc::address_family_not_supported ||
         error == std::errc::address_not_available;
}

result<address> local_address_of(descriptor_state* socket) noexcept {
  if (const std::error_code unusable = check_usable(socket)) return unusable;
  return socket->home->local_address(*socket);
}

}  // namespace evloom::detail
