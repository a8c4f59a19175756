// The multicast options that name an interface by its index.
#pragma once

#include <netinet/in.h>

#include <cstring>

#include "world/seam.hpp"

namespace evloom::detail {

enum class membership : std::uint8_t { join, leave };

template <class Value>
result<void> set_structure(descriptor_state& socket, int level, int name,
                           const Value& value) noexcept {
  return socket.home->set_option(socket, level, name, {&value, sizeof value});
}

#ifdef MCAST_JOIN_GROUP

// For a world that answers set_membership itself: what an option asks for, and of which group.
inline std::optional<membership> membership_in(int level, int name) noexcept {
  if (level != IPPROTO_IP && level != IPPROTO_IPV6) return std::nullopt;
  if (name == MCAST_JOIN_GROUP) return membership::join;
  return name == MCAST_LEAVE_GROUP ? std::optional(membership::leave) : std::nullopt;
}

inline std::optional<address> group_in(const_buffer value) noexcept {
  group_req request{};
  if (value.size() != sizeof request) return std::nullopt;
  std::memcpy(&request, value.data(), sizeof request);
  return address(reinterpret_cast<const sockaddr*>(&request.gr_group), sizeof(sockaddr_in6));
}

inline result<void> set_membership(descriptor_state& socket, membership change,
                                   const address& group, std::uint32_t interface) noexcept {
  group_req request{};
  request.gr_interface = interface;
  std::memcpy(&request.gr_group, group.native(), group.native_size());
  return set_structure(socket, group.family() == AF_INET6 ? IPPROTO_IPV6 : IPPROTO_IP,
                       change == membership::join ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, request);
}

inline result<void> set_ipv4_multicast_interface(descriptor_state& socket,
                                                 std::uint32_t interface) noexcept {
  ip_mreqn request{};
  request.imr_ifindex = static_cast<int>(interface);
  return set_structure(socket, IPPROTO_IP, IP_MULTICAST_IF, request);
}

#else  // NetBSD, which takes an address in 0.0.0.0/8 for an index (ip(4)).

inline std::optional<membership> membership_in(int level, int name) noexcept {
  const bool six = level == IPPROTO_IPV6;
  if (level != IPPROTO_IP && !six) return std::nullopt;
  if (name == (six ? IPV6_JOIN_GROUP : IP_ADD_MEMBERSHIP)) return membership::join;
  if (name == (six ? IPV6_LEAVE_GROUP : IP_DROP_MEMBERSHIP)) return membership::leave;
  return std::nullopt;
}

// Both requests begin with the group.
inline std::optional<address> group_in(const_buffer value) noexcept {
  if (value.size() == sizeof(ipv6_mreq)) {
    sockaddr_in6 six{};
    six.sin6_family = AF_INET6;
    std::memcpy(&six.sin6_addr, value.data(), sizeof six.sin6_addr);
    return address(reinterpret_cast<const sockaddr*>(&six), sizeof six);
  }
  if (value.size() != sizeof(ip_mreq)) return std::nullopt;
  sockaddr_in four{};
  four.sin_family = AF_INET;
  std::memcpy(&four.sin_addr, value.data(), sizeof four.sin_addr);
  return address(reinterpret_cast<const sockaddr*>(&four), sizeof four);
}

inline result<void> set_membership(descriptor_state& socket, membership change,
                                   const address& group, std::uint32_t interface) noexcept {
  const bool joins = change == membership::join;
  if (group.family() == AF_INET6) {
    const ipv6_mreq six{reinterpret_cast<const sockaddr_in6*>(group.native())->sin6_addr,
                        interface};
    return set_structure(socket, IPPROTO_IPV6, joins ? IPV6_JOIN_GROUP : IPV6_LEAVE_GROUP, six);
  }
  const ip_mreq four{reinterpret_cast<const sockaddr_in*>(group.native())->sin_addr,
                     {htonl(interface)}};
  return set_structure(socket, IPPROTO_IP, joins ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP, four);
}

inline result<void> set_ipv4_multicast_interface(descriptor_state& socket,
                                                 std::uint32_t interface) noexcept {
  return set_structure(socket, IPPROTO_IP, IP_MULTICAST_IF, in_addr{htonl(interface)});
}

#endif

}  // namespace evloom::detail
