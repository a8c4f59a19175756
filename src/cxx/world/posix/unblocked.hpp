// Reading and writing a pipe, terminal or device without waiting, and without setting O_NONBLOCK on
// one that other processes share.
#pragma once

#include <sys/uio.h>

#include "world/seam.hpp"

namespace evloom::detail {

enum class direction : std::uint8_t { in, out };

// It may shorten `parts`.
outcome transfer_unblocked(descriptor_state& state, direction way, std::span<iovec> parts) noexcept;

// What poll says just now. On macOS that is POLLNVAL for a terminal or other device.
int events_on(int number, int wanted) noexcept;

}  // namespace evloom::detail
