// The text of an address, taken apart.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evloom/address.hpp"

namespace evloom::detail {

struct endpoint {
  bool is_every_interface() const noexcept { return host.empty() && !service.empty(); }

  // Set unless the host or the port is a name.
  std::optional<address> literal;
  // Empty for every interface.
  std::string host;
  std::string service;
  // Unless the service is a name.
  std::optional<std::uint16_t> port{};
};

result<endpoint> parse_endpoint(std::string_view text);

// As resolve, in the order in which to try binding.
task<result<std::vector<address>>> resolve_local(std::string text);

}  // namespace evloom::detail
