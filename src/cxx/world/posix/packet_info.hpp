// The control messages that tell, or choose, which of this machine's addresses a datagram has.
#pragma once

#include <netinet/in.h>

#include "world/posix/control.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

inline constexpr std::size_t source_control_bytes = control_space(sizeof(in6_pktinfo));
// Enough also for the timestamps, marks and counters that the program may have asked for, which
// come first.
inline constexpr std::size_t datagram_control_bytes = 384;

void add_source(msghdr& header, const address& source) noexcept;
// Ignores a control message that is about something else.
void note_destination(const cmsghdr& control, std::uint16_t port,
                      datagram_socket::envelope& envelope) noexcept;

}  // namespace evloom::detail
