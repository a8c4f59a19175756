// TCP, UDP and Unix sockets. The address decides between IP and Unix.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "evloom/address.hpp"
#include "evloom/socket_option.hpp"
#include "evloom/stream.hpp"

namespace evloom {

class file;

namespace detail {
class datagram_intake;
class datagram_harvest;
struct listener_access;
}  // namespace detail

// A TCP or Unix stream. TCP starts with Nagle's algorithm off.
class EVLOOM_API connection : public byte_stream {
 public:
  using byte_stream::byte_stream;

  struct connect_options {
    // The local address. Only addresses of its family are tried, unless it is ":PORT".
    address from{};
    socket_option::list options{};
  };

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
  // The same after writing all of `head`, which shares a packet with the file's first bytes.
  task<result<void>> send_file(const_buffer head, file& source, std::uint64_t& offset,
                               std::uint64_t count);

  // Makes a long exchange of small messages cheaper, by letting the loop take bytes from the socket
  // before a read asks for them. Reads still give every byte in order. In return, from its next
  // read until it is closed, the connection stays with that loop and may keep it running, and
  // nothing else may read native().
  void read_ahead() noexcept;

  // Closes, so that a TCP peer sees an error rather than the end. Unsent bytes are dropped.
  void reset() noexcept;

  result<address> local_address() const noexcept;
  result<address> peer_address() const noexcept;

  result<void> set_option(const socket_option::setting& wanted) noexcept;
  template <class Value>
  result<Value> get_option(const socket_option::option<Value>& wanted) const {
    return detail::option_access::read(*this, wanted);
  }
};

// Races the addresses of the name, as RFC 8305 describes: the families take turns, and each attempt
// starts 250 ms after the last or as soon as one fails. Gives the first address's error if all
// fail. If it is cancelled, or loses the race, a peer may see a connection that closes at once.
EVLOOM_API task<result<connection>> connect(std::string where);
EVLOOM_API task<result<connection>> connect(address where);
EVLOOM_API task<result<connection>> connect(std::string where, connection::connect_options options);
EVLOOM_API task<result<connection>> connect(address where, connection::connect_options options);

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
  // Each has the options that were given to listen or set_option.
  result<std::vector<listener>> split(std::size_t count) &&;

  result<address> local_address() const noexcept;

  // TCP connections inherit most options from their listener.
  result<void> set_option(const socket_option::setting& wanted);
  template <class Value>
  result<Value> get_option(const socket_option::option<Value>& wanted) const {
    return detail::option_access::read(*this, wanted);
  }

 private:
  friend detail::listener_access;

  // For split, since the kernel cannot list what has been set.
  std::vector<socket_option::setting> settings_;
};

struct listen_options {
  int backlog = 4096;
  // Lets other processes of this user listen on the same port.
  bool reuse_port = false;
  // Set before binding.
  socket_option::list options{};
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

  struct bind_options {
    // Set before binding.
    socket_option::list options{};
  };
  using connect_options = connection::connect_options;

  struct envelope {
    address sender{};
    // Which of this machine's addresses it came to, or which group.
    address destination{};
    // The destination is a multicast or broadcast address.
    bool to_group = false;
  };

  // One datagram, in memory that is not its own.
  struct view {
    const_buffer bytes;
    const datagram_socket::envelope* envelope = nullptr;
    bool truncated = false;
  };

  struct arrival {
    std::size_t size = 0;
    datagram_socket::envelope envelope{};
    bool truncated = false;
  };

  // Receives into memory of its own, many datagrams at a time. It may outlive its socket.
  class EVLOOM_API batch_receiver {
   public:
    batch_receiver() noexcept = default;
    batch_receiver(batch_receiver&&) noexcept = default;
    batch_receiver& operator=(batch_receiver&&) noexcept = default;

    // Gives every datagram that it takes from the kernel, and at least one, so cancelling it or
    // destroying the object loses none. The views last until the next call or the object's end.
    // A second call while one is in progress gives errc::busy.
    task<result<std::span<const view>>> next();

   private:
    friend datagram_socket;

    std::shared_ptr<detail::datagram_harvest> harvest_;
  };

  // Chooses among the addresses of a name as listen does.
  static task<result<datagram_socket>> bind(std::string where);
  static task<result<datagram_socket>> bind(address where);
  static task<result<datagram_socket>> bind(std::string where, bind_options options);
  static task<result<datagram_socket>> bind(address where, bind_options options);
  // A socket with set_peer done, for the first address of the name that there is a route to.
  static task<result<datagram_socket>> connect(std::string where);
  static task<result<datagram_socket>> connect(address where);
  static task<result<datagram_socket>> connect(std::string where, connect_options options);
  static task<result<datagram_socket>> connect(address where, connect_options options);
  // Takes ownership of a datagram socket.
  static result<datagram_socket> adopt(int descriptor) noexcept;

  // From now on only `peer` is heard, and an empty receiver means it. If it refuses a datagram,
  // a later operation gives std::errc::connection_refused.
  result<void> set_peer(const address& peer) noexcept;

  task<result<void>> send(const_buffer buffer, address receiver = {});
  task<result<incoming_datagram>> receive(mutable_buffer buffer);

  // These move at least one datagram and at most 64, and give the number. Neighbours of one size
  // and receiver, of which the last may be shorter, cross the kernel as one packet where it can.
  task<result<std::size_t>> send_batch(std::span<const outgoing_datagram> datagrams);
  task<result<std::size_t>> receive_batch(std::span<incoming_datagram> datagrams);

  // For a socket that is bound to every interface, whose replies would otherwise come from
  // whichever address the route prefers.
  task<result<arrival>> receive_with_destination(mutable_buffer buffer);
  task<result<void>> reply(const_buffer buffer, envelope received);
  // `source` is one of this machine's addresses. Its port is ignored.
  task<result<std::size_t>> send_batch_from(address source,
                                            std::span<const outgoing_datagram> datagrams);

  // Asks the kernel to join datagrams (UDP_GRO), for the rest of the socket's life. This class's
  // other receives take them apart again, and keep up to 64 KiB for the next receive of any kind.
  // So from now on, do not read from native() or wait for it.
  [[nodiscard]] batch_receiver receiver();

  // The group's port is ignored. Without an interface's name, the group's zone or route decides.
  result<void> join_group(const address& group, std::string_view interface = {}) noexcept;
  result<void> leave_group(const address& group, std::string_view interface = {}) noexcept;
  // Where datagrams for groups leave. Empty leaves it to the route.
  result<void> set_multicast_interface(std::string_view interface) noexcept;

  result<address> local_address() const noexcept;
  result<address> peer_address() const noexcept;

  result<void> set_option(const socket_option::setting& wanted) noexcept;
  template <class Value>
  result<Value> get_option(const socket_option::option<Value>& wanted) const {
    return detail::option_access::read(*this, wanted);
  }

 private:
  const std::shared_ptr<detail::datagram_intake>& intake();

  std::shared_ptr<detail::datagram_intake> intake_;
};

}  // namespace evloom
