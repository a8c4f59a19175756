// The text of an address, taken apart, and what socket code shares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evloom/address.hpp"

namespace evloom::detail {

struct endpoint {
  // Set unless the host or the port is a name.
  std::optional<address> literal;
  // Empty for every interface.
  std::string host;
  std::string service;
};

result<endpoint> parse_endpoint(std::string_view text);

// As resolve, in the order in which to try binding.
task<result<std::vector<address>>> resolve_local(std::string text);

// Whether the next address of the same name might do where this error refused one.
bool is_absent_here(std::error_code error) noexcept;

// A socket of `type` that is bound to `where`.
result<int> bind_socket(const address& where, int type, bool reuse_port) noexcept;

result<address> local_address_of(int socket) noexcept;

// Closes `socket` unless it is a socket of `type`.
result<void> check_socket(int socket, int type) noexcept;

}  // namespace evloom::detail
