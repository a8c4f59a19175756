// What connections, listeners and datagram sockets share.
#pragma once

#include "io/requests.hpp"

namespace evloom::detail {

inline result<void> set_number(descriptor_state& socket, int level, int name, int value) noexcept {
  return socket.home->set_option(socket, level, name, {&value, sizeof value});
}

result<void> bind_socket(descriptor_state& socket, const address& where, bool reuse_port) noexcept;

// Whether the next address of the same name might do where this error refused one.
bool is_absent_here(std::error_code error) noexcept;

result<address> local_address_of(descriptor_state* socket) noexcept;

}  // namespace evloom::detail
