// Making datagram sockets, and sending.
#include <netinet/in.h>

#include "io/endpoint.hpp"
#include "io/multicast.hpp"
#include "io/sockets.hpp"
#include "world/option_names.hpp"

namespace evloom {
namespace {

using detail::descriptor_state;
using detail::medium;

result<datagram_socket> open_for(const address& where) noexcept {
  return detail::own<datagram_socket>(
      detail::current_world().open_socket(where.family(), medium::datagram));
}

result<datagram_socket> bind_now(const address& where, const socket_option::list& options) {
  result<datagram_socket> made = open_for(where);
  if (!made) return made;
  descriptor_state& socket = *state_of(*made);
  result<void> done = detail::prepare_to_bind(socket, where);
  if (done) done = detail::set_options(socket, detail::option_access::unpack(options));
  if (done) done = socket.home->bind(socket, where);
  if (!done) return done.error();
  return made;
}

result<datagram_socket> connect_now(const address& where,
                                    const datagram_socket::connect_options& options) {
  result<datagram_socket> made = open_for(where);
  if (!made) return made;
  result<void> done = detail::prepare_to_connect(*state_of(*made), where, options);
  if (done) done = made->set_peer(where);
  if (!done) return done.error();
  return made;
}

bool has_no_route(std::error_code error) noexcept {
  return detail::is_absent_here(error) || error == std::errc::network_unreachable ||
         error == std::errc::host_unreachable;
}

task<result<std::size_t>> send_datagrams(descriptor_state* owner,
                                         std::span<const outgoing_datagram> datagrams,
                                         const address* source) {
  return detail::send_when_there_is_room(owner, [datagrams, source](descriptor_state& socket) {
    return socket.home->send_datagrams(socket, datagrams, source);
  });
}

// 0 leaves the choice to the kernel.
result<std::uint32_t> index_of(descriptor_state* socket, std::string_view interface) noexcept {
  if (const std::error_code unusable = detail::check_usable(socket)) return unusable;
  return interface.empty() ? 0 : socket->home->interface_index(interface);
}

result<void> change_membership(descriptor_state* socket, detail::membership change,
                               const address& group, std::string_view interface) noexcept {
  const result<std::uint32_t> index = index_of(socket, interface);
  if (!index) return index.error();
  const bool six = group.family() == AF_INET6;
  if (!six && group.family() != AF_INET) return std::errc::address_family_not_supported;
  const std::uint32_t chosen =
      six && interface.empty()
          ? reinterpret_cast<const sockaddr_in6*>(group.native())->sin6_scope_id
          : *index;
  return detail::set_membership(*socket, change, group, chosen);
}

}  // namespace

task<result<datagram_socket>> datagram_socket::bind(address where) { return bind(where, {}); }

task<result<datagram_socket>> datagram_socket::bind(std::string where) {
  return bind(std::move(where), {});
}

task<result<datagram_socket>> datagram_socket::bind(address where, bind_options options) {
  co_return bind_now(where, options.options);
}

task<result<datagram_socket>> datagram_socket::bind(std::string where, bind_options options) {
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  result<datagram_socket> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (detail::is_absent_here(made.error())) made = bind_now(each, options.options);
  }
  co_return made;
}

task<result<datagram_socket>> datagram_socket::connect(address where) { return connect(where, {}); }

task<result<datagram_socket>> datagram_socket::connect(std::string where) {
  return connect(std::move(where), {});
}

task<result<datagram_socket>> datagram_socket::connect(address where, connect_options options) {
  co_return connect_now(where, options);
}

task<result<datagram_socket>> datagram_socket::connect(std::string where, connect_options options) {
  // Nothing tells whether an address answers, so the order is the one that bind chooses by.
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  result<datagram_socket> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (has_no_route(made.error())) made = connect_now(each, options);
  }
  co_return made;
}

result<datagram_socket> datagram_socket::adopt(int descriptor) noexcept {
  return detail::own<datagram_socket>(
      detail::current_world().adopt_socket(descriptor, medium::datagram));
}

result<void> datagram_socket::set_peer(const address& peer) noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  return detail::as_status(state_->home->connect(*state_, peer, false));
}

task<result<std::size_t>> datagram_socket::send_batch(
    std::span<const outgoing_datagram> datagrams) {
  co_return co_await send_datagrams(state_, datagrams, nullptr);
}

task<result<std::size_t>> datagram_socket::send_batch_from(
    address source, std::span<const outgoing_datagram> datagrams) {
  co_return co_await send_datagrams(state_, datagrams, &source);
}

task<result<void>> datagram_socket::send(const_buffer buffer, address receiver) {
  const outgoing_datagram datagram{buffer, receiver};
  const result<std::size_t> sent =
      co_await send_datagrams(state_, std::span(&datagram, 1), nullptr);
  co_return sent.error();
}

task<result<void>> datagram_socket::reply(const_buffer buffer, envelope received) {
  const detail::descriptor_hold hold(state_);
  const outgoing_datagram datagram{buffer, received.sender};
  const std::span one(&datagram, 1);
  if (!received.to_group) {
    const result<std::size_t> sent =
        co_await send_datagrams(hold.state, one, &received.destination);
    // The kernel refuses a source that is not this machine's, or is no longer.
    const bool refused = sent.error() == std::errc::invalid_argument ||
                         sent.error() == std::errc::address_not_available ||
                         sent.error() == std::errc::network_unreachable;
    if (!refused) co_return sent.error();
  }
  const result<std::size_t> sent = co_await send_datagrams(hold.state, one, nullptr);
  co_return sent.error();
}

result<void> datagram_socket::join_group(const address& group,
                                         std::string_view interface) noexcept {
  return change_membership(state_, detail::membership::join, group, interface);
}

result<void> datagram_socket::leave_group(const address& group,
                                          std::string_view interface) noexcept {
  return change_membership(state_, detail::membership::leave, group, interface);
}

result<void> datagram_socket::set_multicast_interface(std::string_view interface) noexcept {
  const result<std::uint32_t> index = index_of(state_, interface);
  if (!index) return index.error();
  // An IPv6 socket sends to IPv4 groups too, where the system takes IPv4's options on it.
  const result<void> done = detail::set_ipv4_multicast_interface(*state_, *index);
  if (detail::family_of(state_).value_or(AF_UNSPEC) != AF_INET6) return done;
  if (!done && detail::on_linux) return done;
  return detail::set_number(*state_, IPPROTO_IPV6, IPV6_MULTICAST_IF, static_cast<int>(*index));
}

result<address> datagram_socket::local_address() const noexcept {
  return detail::local_address_of(state_);
}

result<address> datagram_socket::peer_address() const noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  return state_->home->peer_address(*state_);
}

}  // namespace evloom
