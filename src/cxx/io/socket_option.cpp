#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "io/sockets.hpp"
#include "world/option_names.hpp"

namespace evloom {
namespace {

using detail::option_key;
namespace option_name = detail::option_name;

// In a list, the value follows it.
struct packed_header {
  option_key key;
  std::uint32_t size;
};

bool goes_by_ipv6_name(detail::descriptor_state* socket, option_key key) noexcept {
  return key.ipv6_name != 0 && detail::family_of(socket).value_or(AF_UNSPEC) == AF_INET6;
}

}  // namespace

namespace socket_option {

const option<int> receive_buffer(SOL_SOCKET, SO_RCVBUF);
const option<int> send_buffer(SOL_SOCKET, SO_SNDBUF);

const option<bool> reuse_address(SOL_SOCKET, SO_REUSEADDR);
const option<bool> reuse_port(SOL_SOCKET, SO_REUSEPORT);
const option<bool> ipv6_only(IPPROTO_IPV6, IPV6_V6ONLY);
const option<bool> free_bind(IPPROTO_IP, option_name::free_bind);
const option<std::string> device(SOL_SOCKET, option_name::device);
const option<int> hops(option_key{IPPROTO_IP, IP_TTL, IPV6_UNICAST_HOPS});
const option<int> traffic_class(option_key{IPPROTO_IP, IP_TOS, IPV6_TCLASS});

const option<bool> no_delay(IPPROTO_TCP, TCP_NODELAY);
const option<bool> cork(IPPROTO_TCP, option_name::cork);
const option<bool> keep_alive(SOL_SOCKET, SO_KEEPALIVE);
const option<std::chrono::seconds> keep_alive_idle(IPPROTO_TCP, option_name::keep_alive_idle);
const option<std::chrono::seconds> keep_alive_interval(IPPROTO_TCP, TCP_KEEPINTVL);
const option<int> keep_alive_probes(IPPROTO_TCP, TCP_KEEPCNT);
const option<std::chrono::milliseconds> user_timeout(IPPROTO_TCP, option_name::user_timeout);
const option<int> unsent_limit(IPPROTO_TCP, option_name::unsent_limit);
const option<std::string> congestion_control(IPPROTO_TCP, option_name::congestion_control);

const option<bool> broadcast(SOL_SOCKET, SO_BROADCAST);
const option<int> multicast_hops(option_key{IPPROTO_IP, IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS});
const option<bool> multicast_loop(option_key{IPPROTO_IP, IP_MULTICAST_LOOP, IPV6_MULTICAST_LOOP});

const option<bool> pass_credentials(SOL_SOCKET, option_name::pass_credentials);

setting::setting(option_key key, const_buffer value) noexcept
    : key_(key), size_(value.size()), value_() {
  std::copy_n(value.data(), std::min(size_, largest_value), value_.begin());
}

void list::add(const setting& added) { detail::option_access::pack(*this, added); }

}  // namespace socket_option

namespace detail {

void option_access::pack(socket_option::list& into, const socket_option::setting& any) {
  const std::size_t needed = sizeof(packed_header) + any.size_;
  if (any.size_ > any.value_.size() || needed > into.packed_.size() - into.used_) {
    throw std::length_error("evloom: the list of socket options has no room for this value");
  }
  const packed_header header{any.key_, static_cast<std::uint32_t>(any.size_)};
  std::byte* const place = into.packed_.data() + into.used_;
  std::memcpy(place, &header, sizeof header);
  std::memcpy(place + sizeof header, any.value_.data(), any.size_);
  into.used_ += needed;
}

std::vector<socket_option::setting> option_access::unpack(const socket_option::list& packed) {
  std::vector<socket_option::setting> settings;
  for (std::size_t offset = 0; offset != packed.used_;) {
    const std::byte* const place = packed.packed_.data() + offset;
    packed_header header{};
    std::memcpy(&header, place, sizeof header);
    settings.emplace_back(header.key, const_buffer(place + sizeof header, header.size));
    offset += sizeof header + header.size;
  }
  return settings;
}

result<void> option_access::apply(descriptor_state* socket,
                                  const socket_option::setting& any) noexcept {
  if (const std::error_code unusable = check_usable(socket)) return unusable;
  if (any.size_ > any.value_.size()) return std::errc::invalid_argument;
  const auto set = [&](int level, int name) {
    return socket->home->set_option(*socket, level, name, {any.value_.data(), any.size_});
  };
  if (!goes_by_ipv6_name(socket, any.key_)) return set(any.key_.level, any.key_.name);
  const result<void> done = set(IPPROTO_IPV6, any.key_.ipv6_name);
  // The socket's IPv4 traffic goes by the IPv4 option, whose range may be narrower.
  if (done) (void)set(any.key_.level, any.key_.name);
  return done;
}

result<void> set_options(descriptor_state& socket,
                         std::span<const socket_option::setting> settings) noexcept {
  for (const socket_option::setting& each : settings) {
    const result<void> done = option_access::apply(&socket, each);
    if (!done) return done;
  }
  return {};
}

result<void> read_option(const descriptor& socket, option_key key, mutable_buffer value) noexcept {
  descriptor_state* const state = state_of(socket);
  if (const std::error_code unusable = check_usable(state)) return unusable;
  if (goes_by_ipv6_name(state, key)) key = {IPPROTO_IPV6, key.ipv6_name};
  return state->home->get_option(*state, key.level, key.name, value);
}

}  // namespace detail

result<void> connection::set_option(const socket_option::setting& wanted) noexcept {
  return detail::option_access::apply(state_, wanted);
}

result<void> datagram_socket::set_option(const socket_option::setting& wanted) noexcept {
  return detail::option_access::apply(state_, wanted);
}

}  // namespace evloom
