// What connections, listeners and datagram sockets share.
#pragma once

#include "io/requests.hpp"

namespace evloom::detail {

inline result<void> set_number(descriptor_state& socket, int level, int name, int value) noexcept {
  return socket.home->set_option(socket, level, name, {&value, sizeof value});
}

// The socket's own, which for an IPv6 socket that talks to IPv4 is not that of its address.
result<int> family_of(descriptor_state* socket) noexcept;

result<void> set_options(descriptor_state& socket,
                         std::span<const socket_option::setting> settings) noexcept;

// Sets the library's defaults, which the program's own options then override.
result<void> prepare_to_bind(descriptor_state& socket, const address& where) noexcept;

// Sets the options of a socket that is about to connect to `peer`, and binds it if they say so.
result<void> prepare_to_connect(descriptor_state& socket, const address& peer,
                                const connection::connect_options& options);

// Whether the next address of the same name might do where this error refused one.
bool is_absent_here(std::error_code error) noexcept;

result<address> local_address_of(descriptor_state* socket) noexcept;

// An unconnected Unix socket polls as writable however full its receiver is. So a second refusal
// gives up its turn, which also lets datagrams for other receivers through. `send(socket)` gives a
// count, and so does this.
template <class Send>
task<result<std::size_t>> send_when_there_is_room(descriptor_state* owner, Send send) {
  const descriptor_hold hold(owner);
  int refusals = 0;
  const auto attempt = [&](descriptor_state& socket) {
    const outcome made = send(socket);
    return made == -EAGAIN && ++refusals == 2 ? 0 : made;
  };
  for (;; refusals = 0) {
    const result<std::size_t> sent =
        co_await request(hold.state, io_kind::other_writing, "send on", attempt);
    if (!sent || refusals < 2) co_return sent;
    co_await sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace evloom::detail
