#include "world/posix/packet_info.hpp"

#include "world/option_names.hpp"
#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

struct ipv4_arrival {
  in_addr destination;
  // 0 if it is not known, as when the datagram was queued before the option was set.
  in_addr answer_from;
};

#ifdef IP_PKTINFO

constexpr int report_ipv4_destination = IP_PKTINFO;

void add_ipv4_source(msghdr& header, in_addr source) noexcept {
  in_pktinfo info{};
  info.ipi_spec_dst = source;
  add_control(header, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
}

std::optional<ipv4_arrival> read_ipv4_arrival(const cmsghdr& control) noexcept {
  in_pktinfo info{};
  if (!read_control(control, IPPROTO_IP, IP_PKTINFO, info)) return std::nullopt;
  return ipv4_arrival{info.ipi_addr, info.ipi_spec_dst};
}

#else  // FreeBSD

constexpr int report_ipv4_destination = IP_RECVDSTADDR;

void add_ipv4_source(msghdr& header, in_addr source) noexcept {
  add_control(header, IPPROTO_IP, IP_SENDSRCADDR, &source, sizeof source);
}

std::optional<ipv4_arrival> read_ipv4_arrival(const cmsghdr& control) noexcept {
  in_addr destination{};
  if (!read_control(control, IPPROTO_IP, IP_RECVDSTADDR, destination)) return std::nullopt;
  return ipv4_arrival{destination, {}};
}

#endif

void note_arrival(const ipv4_arrival& arrival, std::uint16_t port,
                  datagram_socket::envelope& envelope) noexcept {
  sockaddr_in native{};
  native.sin_family = AF_INET;
  native.sin_port = htons(port);
  native.sin_addr = arrival.destination;
  envelope.destination = {reinterpret_cast<const sockaddr*>(&native), sizeof native};
  const in_addr_t to = ntohl(arrival.destination.s_addr);
  const in_addr_t answer_from = ntohl(arrival.answer_from.s_addr);
  envelope.to_group =
      IN_MULTICAST(to) || to == INADDR_BROADCAST || (answer_from != 0 && answer_from != to);
}

void note_arrival(const in6_pktinfo& info, std::uint16_t port,
                  datagram_socket::envelope& envelope) noexcept {
  if (IN6_IS_ADDR_V4MAPPED(&info.ipi6_addr)) {
    // Linux sends IP_PKTINFO too, which says more.
    if (!on_linux) {
      ipv4_arrival four{};
      std::memcpy(&four.destination, &info.ipi6_addr.s6_addr[12], sizeof four.destination);
      note_arrival(four, port, envelope);
    }
    return;
  }
  const bool has_zone =
      IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr) || IN6_IS_ADDR_MC_LINKLOCAL(&info.ipi6_addr);
  sockaddr_in6 native{};
  native.sin6_family = AF_INET6;
  native.sin6_port = htons(port);
  native.sin6_addr = info.ipi6_addr;
  native.sin6_scope_id = has_zone ? info.ipi6_ifindex : 0;
  envelope.destination = {reinterpret_cast<const sockaddr*>(&native), sizeof native};
  envelope.to_group = IN6_IS_ADDR_MULTICAST(&info.ipi6_addr);
}

}  // namespace

void add_source(msghdr& header, const address& source) noexcept {
  if (source.family() == AF_INET) {
    add_ipv4_source(header, reinterpret_cast<const sockaddr_in*>(source.native())->sin_addr);
  } else if (source.family() == AF_INET6) {
    const auto& native = *reinterpret_cast<const sockaddr_in6*>(source.native());
    const in6_pktinfo info{native.sin6_addr, native.sin6_scope_id};
    add_control(header, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
  }
}

void note_destination(const cmsghdr& control, std::uint16_t port,
                      datagram_socket::envelope& envelope) noexcept {
  if (const std::optional<ipv4_arrival> four = read_ipv4_arrival(control)) {
    note_arrival(*four, port, envelope);
  } else if (in6_pktinfo six{}; read_control(control, IPPROTO_IPV6, IPV6_PKTINFO, six)) {
    note_arrival(six, port, envelope);
  }
}

result<void> posix_world::report_destinations(descriptor_state& socket) noexcept {
  const int on = 1;
  // An IPv4 socket refuses this one. An IPv6 socket needs both on Linux, and only this elsewhere.
  const result<void> six = set_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, {&on, sizeof on});
  if (six && !on_linux) return six;
  return set_option(socket, IPPROTO_IP, report_ipv4_destination, {&on, sizeof on});
}

}  // namespace evloom::detail
