// Descriptors and credentials over Unix sockets. Other sockets give
// std::errc::address_family_not_supported.
#pragma once

#include <sys/types.h>

#include "evloom/lowlevel/loose_descriptor.hpp"
#include "evloom/net.hpp"

namespace evloom::unix_domain {

// The kernel's limit for one message.
inline constexpr std::size_t most_descriptors = 253;

struct credentials {
  pid_t process = 0;
  uid_t user = 0;
  gid_t group = 0;
};

struct message {
  // Of the bytes in the buffer.
  std::size_t size = 0;
  // Close-on-exec, in the order in which they were sent.
  std::vector<lowlevel::loose_descriptor> descriptors{};
  // More were sent than were asked for, or than this process may open. The rest are closed.
  bool descriptors_lost = false;
  // Only with socket_option::pass_credentials.
  std::optional<credentials> author{};
  // These two only for a datagram, as in incoming_datagram.
  address sender{};
  bool truncated = false;
};

// Who the peer was when it connected or began to listen.
EVLOOM_API result<credentials> peer_credentials(const connection& peer) noexcept;

// As write_some, with copies of `descriptors` attached to the first byte. There must be one.
EVLOOM_API task<result<std::size_t>> send(connection& peer, const_buffer bytes,
                                          std::span<const int> descriptors);
EVLOOM_API task<result<void>> send(datagram_socket& socket, const_buffer bytes,
                                   std::span<const int> descriptors, address receiver = {});

// As read_some and receive, which would close the descriptors unseen. If it is cancelled, the
// message and its descriptors are still in the socket.
EVLOOM_API task<result<message>> receive(connection& peer, mutable_buffer buffer,
                                         std::size_t most = most_descriptors);
EVLOOM_API task<result<message>> receive(datagram_socket& socket, mutable_buffer buffer,
                                         std::size_t most = most_descriptors);

}  // namespace evloom::unix_domain
