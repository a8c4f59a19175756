// Sockets that systemd, or a program that follows its protocol, opened for this process.
#pragma once

#include "evloom/lowlevel/loose_descriptor.hpp"
#include "evloom/net.hpp"

namespace evloom::socket_activation {

template <class Socket>
struct named {
  // From FileDescriptorName=, or "unknown". Several may have the same.
  std::string name;
  Socket socket;
};

// Each in the order in which they were passed.
struct sockets {
  std::vector<named<listener>> listeners;
  std::vector<named<datagram_socket>> datagram_sockets;
  // With Accept=yes.
  std::vector<named<connection>> connections;
  // FIFOs, files and other types of socket.
  std::vector<named<lowlevel::loose_descriptor>> others;
};

// Takes what LISTEN_FDS and LISTEN_FDNAMES describe, and makes it close-on-exec. Gives none if
// LISTEN_PID does not name this process, or if they have been taken. Malformed variables give
// std::errc::invalid_argument, and a descriptor that was not inherited bad_file_descriptor.
EVLOOM_API result<sockets> take_sockets();

}  // namespace evloom::socket_activation
