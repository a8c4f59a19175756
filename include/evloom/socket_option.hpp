// Socket options by name:
//   peer.set_option(socket_option::keep_alive(true));
//   result<bool> on = peer.get_option(socket_option::keep_alive);
//   listen(":80", {.options = {socket_option::keep_alive(true), socket_option::hops(1)}});
#pragma once

#include <array>
#include <chrono>
#include <climits>
#include <cstdint>
#include <string>

#include "evloom/buffer.hpp"
#include "evloom/detail/descriptor.hpp"

namespace evloom {
namespace detail {

struct option_access;

struct option_key {
  bool operator==(const option_key&) const = default;

  int level = 0;
  int name = 0;
  // Unless it is 0, what an IPv6 socket calls the same thing.
  int ipv6_name = 0;
};

EVLOOM_API result<void> read_option(const descriptor& socket, option_key key,
                                    mutable_buffer value) noexcept;

template <class Value>
concept counted_option =
    std::same_as<Value, std::chrono::seconds> || std::same_as<Value, std::chrono::milliseconds>;

}  // namespace detail

namespace socket_option {

// An option and a value for it.
class EVLOOM_API setting {
 public:
  static constexpr std::size_t largest_value = 256;

  // A longer value is refused with std::errc::invalid_argument when it is set.
  setting(detail::option_key key, const_buffer value) noexcept;

 private:
  friend detail::option_access;

  detail::option_key key_;
  std::size_t size_;
  std::array<std::byte, largest_value> value_;
};

// Any option that setsockopt knows: option<linger>(SOL_SOCKET, SO_LINGER). A bool, seconds and
// milliseconds go as an int, a string as its letters, and any other type as its bytes.
template <class Value>
class option {
  static constexpr bool is_text = std::same_as<Value, std::string>;
  static constexpr bool is_int = std::same_as<Value, bool> || detail::counted_option<Value>;
  static_assert(is_text || std::is_trivially_copyable_v<Value>);

 public:
  constexpr option(int level, int name) noexcept : key_{level, name, 0} {}
  explicit constexpr option(detail::option_key key) noexcept : key_(key) {}

  setting operator()(std::conditional_t<is_text, std::string_view, Value> value) const noexcept {
    if constexpr (is_text) {
      return {key_, value};
    } else if constexpr (is_int) {
      const int number = as_int(value);
      return {key_, {&number, sizeof number}};
    } else {
      return {key_, {&value, sizeof value}};
    }
  }

 private:
  friend detail::option_access;

  static int as_int(Value value) noexcept {
    if constexpr (std::same_as<Value, bool>) {
      return value ? 1 : 0;
    } else {
      // The kernel refuses -1, where a count that had wrapped round might pass.
      return value.count() < 0 || value.count() > INT_MAX ? -1 : static_cast<int>(value.count());
    }
  }

  result<Value> read(const detail::descriptor& socket) const {
    using text = std::array<char, setting::largest_value>;
    std::conditional_t<is_text, text, std::conditional_t<is_int, int, Value>> raw{};
    const result<void> done = detail::read_option(socket, key_, {&raw, sizeof raw});
    if (!done) return done.error();
    if constexpr (is_text) {
      return Value(detail::before_terminator({raw.data(), raw.size()}));
    } else {
      return Value(raw);
    }
  }

  detail::option_key key_;
};

// Settings to apply, in order, to a new socket. It has no destructor, because g++ 12 destroys the
// members of a braced argument twice inside a co_await expression.
class EVLOOM_API list {
 public:
  list() noexcept = default;
  template <std::same_as<setting>... Rest>
  list(const setting& first, const Rest&... rest) {
    add(first);
    (add(rest), ...);
  }

  // Throws std::length_error if there is no room. There is room for 25 numbers.
  void add(const setting& added);

 private:
  friend detail::option_access;

  std::array<std::byte, 500> packed_{};
  std::size_t used_ = 0;
};

// These are defined in the library, so that this header need not choose between <netinet/tcp.h>
// and <linux/tcp.h>, which exclude each other.

// ---- Any socket

// In bytes. Linux doubles what is set, for its own bookkeeping.
EVLOOM_API extern const option<int> receive_buffer;
EVLOOM_API extern const option<int> send_buffer;

// ---- TCP and UDP

EVLOOM_API extern const option<bool> reuse_address;
EVLOOM_API extern const option<bool> reuse_port;
EVLOOM_API extern const option<bool> ipv6_only;
// Allows binding an address that this machine does not have yet.
EVLOOM_API extern const option<bool> free_bind;
// The name of the only network interface to use.
EVLOOM_API extern const option<std::string> device;
EVLOOM_API extern const option<int> hops;
EVLOOM_API extern const option<int> traffic_class;

// ---- TCP

EVLOOM_API extern const option<bool> no_delay;
EVLOOM_API extern const option<bool> cork;
EVLOOM_API extern const option<bool> keep_alive;
EVLOOM_API extern const option<std::chrono::seconds> keep_alive_idle;
EVLOOM_API extern const option<std::chrono::seconds> keep_alive_interval;
EVLOOM_API extern const option<int> keep_alive_probes;
// How long sent bytes may stay unacknowledged before the connection fails.
EVLOOM_API extern const option<std::chrono::milliseconds> user_timeout;
// Writes wait while the kernel holds this many unsent bytes.
EVLOOM_API extern const option<int> unsent_limit;
EVLOOM_API extern const option<std::string> congestion_control;

// ---- UDP

EVLOOM_API extern const option<bool> broadcast;
EVLOOM_API extern const option<int> multicast_hops;
// Whether members on this machine get what this socket sends to a group.
EVLOOM_API extern const option<bool> multicast_loop;

// ---- Unix sockets

// Makes unix_domain::receive say who sent each message.
EVLOOM_API extern const option<bool> pass_credentials;

}  // namespace socket_option

struct detail::option_access {
  template <class Value>
  static result<Value> read(const descriptor& socket, const socket_option::option<Value>& wanted) {
    return wanted.read(socket);
  }

  // For the library itself.
  static option_key key_of(const socket_option::setting& any) noexcept { return any.key_; }
  static result<void> apply(descriptor_state* socket, const socket_option::setting& any) noexcept;
  static void pack(socket_option::list& into, const socket_option::setting& any);
  static std::vector<socket_option::setting> unpack(const socket_option::list& packed);
};

}  // namespace evloom
