// TCP, UDP and Unix sockets. The address decides between IP and Unix.
#pragma once

#include <span>
#include <vector>

#include "evloom/address.hpp"
#include "evloom/stream.hpp"

namespace evloom {

class file;

// A TCP or Unix stream. TCP starts with Nagle's algorithm off; set other options on native().
class EVLOOM_API connection : public byte_stream {
 public:
  using byte_stream::byte_stream;

  // Takes ownership of a connected stream socket. It is closed even if this fails.
  static result<connection> adopt(int descriptor) noexcept;

  // Ends this direction: the peer reads the end of the stream, and may still send.
  // Fails with errc::busy while a write is in progress.
  result<void> shutdown_write() noexcept;
  // The same, after the writes that came before it.
  task<result<void>> finish_writing();

  // Sends `count` bytes of a file from `offset`, without copying where the system can, and leaves
  // the file's position alone. `offset` is advanced by what went, however it ends. A file that
  // ends sooner gives errc::truncated. Other writes may come between its pieces.
  task<result<void>> send_file(file& source, std::uint64_t& offset, std::uint64_t count);

  // Makes a long exchange of small messages cheaper, by letting the loop take bytes from the socket
  // before a read asks for them. Reads still give every byte in order. In return, from its next
  // read until it is closed, the connection stays with that loop and may keep it running, and
  // nothing else may read native().
  void read_ahead() noexcept;

  // Closes, so that a TCP peer sees an error rather than the end. Unsent bytes are dropped.
  void reset() noexcept;

  result<address> local_address() const noexcept;
  result<address> peer_address() const noexcept;
};

// Tries each address of the name in turn, and gives the first error if all fail. An address that
// does not answer within 2 seconds is passed over, unless it is the last. If it is cancelled, the
// peer may see a connection that closes at once.
EVLOOM_API task<result<connection>> connect(std::string where);
EVLOOM_API task<result<connection>> connect(address where);

// Two Unix sockets that are connected to each other.
EVLOOM_API result<std::pair<connection, connection>> make_connection_pair() noexcept;

class EVLOOM_API listener : public detail::descriptor {
 public:
  using descriptor::descriptor;

  // Takes ownership of a listening socket, makes it non-blocking and turns off Nagle's algorithm.
  static result<listener> adopt(int descriptor) noexcept;

  // While descriptors or memory are short it tries again at intervals, and clients wait in the
  // backlog. If it is cancelled, no connection was taken.
  task<result<connection>> accept();

  // As connection::read_ahead: the loop may take connections from the backlog before accept asks
  // for them. Closing the listener closes those too.
  void accept_ahead() noexcept;

  // Turns this into `count` listeners on the same address, one for each thread. For TCP the kernel
  // spreads clients over them (SO_REUSEPORT), so each must be accepted from or closed.
  result<std::vector<listener>> split(std::size_t count) &&;

  result<address> local_address() const noexcept;
};

struct listen_options {
  int backlog = 4096;
  // Lets other processes of this user listen on the same port.
  bool reuse_port = false;
};

// Listens on the first address of the name that exists here, IPv4 before IPv6. Port 0 picks a free
// one. A Unix socket's file is replaced if nothing listens there, and is left behind afterwards.
EVLOOM_API task<result<listener>> listen(std::string where, listen_options options = {});
EVLOOM_API task<result<listener>> listen(address where, listen_options options = {});

struct incoming_datagram {
  // Set by the caller.
  mutable_buffer buffer;
  // Set by the socket.
  std::size_t size = 0;
  address sender{};
  // The datagram was longer than the buffer, and the rest is gone.
  bool truncated = false;
};

struct outgoing_datagram {
  const_buffer buffer;
  address receiver;
};

// A UDP or Unix datagram socket. An operation that is cancelled has moved no datagram.
class EVLOOM_API datagram_socket : public detail::descriptor {
 public:
  using descriptor::descriptor;

  // Chooses among the addresses of a name as listen does.
  static task<result<datagram_socket>> bind(std::string where);
  static task<result<datagram_socket>> bind(address where);
  // Takes ownership of a datagram socket.
  static result<datagram_socket> adopt(int descriptor) noexcept;

  task<result<void>> send(const_buffer buffer, address receiver);
  task<result<incoming_datagram>> receive(mutable_buffer buffer);

  // These move at least one datagram and at most 64 in one system call, and give the number.
  task<result<std::size_t>> send_batch(std::span<const outgoing_datagram> datagrams);
  task<result<std::size_t>> receive_batch(std::span<incoming_datagram> datagrams);

  result<address> local_address() const noexcept;
};

}  // namespace evloom
