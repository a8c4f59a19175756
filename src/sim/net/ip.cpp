#include "sim/net/ip.hpp"

#include <netinet/in.h>

#include <cstring>

namespace evloom::detail::simulated {
namespace {

constexpr std::size_t four_offset = 12;

}  // namespace

ip ip::four(std::uint32_t number) noexcept {
  ip made;
  made.bytes[four_offset - 2] = made.bytes[four_offset - 1] = UINT8_MAX;
  const std::uint32_t ordered = htonl(number);
  std::memcpy(&made.bytes[four_offset], &ordered, sizeof ordered);
  return made;
}

ip ip::loopback(bool is_four) noexcept {
  if (is_four) return four(INADDR_LOOPBACK);
  ip made;
  made.bytes.back() = 1;
  return made;
}

bool ip::is_four() const noexcept {
  return std::memcmp(bytes.data(), four(0).bytes.data(), four_offset) == 0;
}

bool ip::is_loopback() const noexcept {
  return is_four() ? bytes[four_offset] == 127 : *this == loopback(false);
}

bool ip::is_multicast() const noexcept {
  return is_four() ? bytes[four_offset] >> 4 == 0xe : bytes[0] == UINT8_MAX;
}

place place::of(const address& where) noexcept {
  place made{ip::four(0), where.port()};
  if (where.family() == AF_INET) {
    const auto& native = *reinterpret_cast<const sockaddr_in*>(where.native());
    std::memcpy(&made.host.bytes[four_offset], &native.sin_addr, sizeof native.sin_addr);
  } else {
    const auto& native = *reinterpret_cast<const sockaddr_in6*>(where.native());
    std::memcpy(made.host.bytes.data(), &native.sin6_addr, sizeof native.sin6_addr);
  }
  return made;
}

address place::to_address() const noexcept {
  sockaddr_in6 native{};
  native.sin6_family = AF_INET6;
  native.sin6_port = htons(port);
  std::memcpy(&native.sin6_addr, host.bytes.data(), host.bytes.size());
  return {reinterpret_cast<const sockaddr*>(&native), sizeof native};
}

}  // namespace evloom::detail::simulated
