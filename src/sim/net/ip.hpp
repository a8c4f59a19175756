// Internet addresses in a small form, with IPv4 mapped into IPv6.
#pragma once

#include <array>
#include <compare>

#include "evloom/address.hpp"

namespace evloom::detail::simulated {

struct ip {
  static ip four(std::uint32_t number) noexcept;
  static ip any(bool is_four) noexcept { return is_four ? four(0) : ip(); }
  static ip loopback(bool is_four) noexcept;

  bool is_four() const noexcept;
  bool is_any() const noexcept { return *this == any(is_four()); }
  bool is_loopback() const noexcept;
  bool is_multicast() const noexcept;
  // The second is that of loopback's network.
  bool is_broadcast() const noexcept {
    return *this == four(UINT32_MAX) || *this == four(INT32_MAX);
  }

  friend bool operator==(const ip& left, const ip& right) noexcept {
    return left.bytes == right.bytes;
  }
  friend bool operator<(const ip& left, const ip& right) noexcept {
    return left.bytes < right.bytes;
  }

  std::array<std::uint8_t, 16> bytes{};
};

struct place {
  // Of AF_INET or AF_INET6.
  static place of(const address& where) noexcept;
  address to_address() const noexcept;
  std::string to_string() const { return to_address().to_string(); }
  bool operator==(const place&) const noexcept = default;

  ip host{};
  std::uint16_t port = 0;
};

}  // namespace evloom::detail::simulated
