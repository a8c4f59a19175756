// The socket options whose numbers differ between systems, by way of their public names.
#pragma once

#include "evloom/socket_option.hpp"

namespace evloom::detail::simulated {

template <class Value>
option_key key_of(const socket_option::option<Value>& named) noexcept {
  return option_access::key_of(named({}));
}

}  // namespace evloom::detail::simulated
