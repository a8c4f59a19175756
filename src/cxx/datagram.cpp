#include <algorithm>

#include "endpoint.hpp"
#include "engine.hpp"
#include "evloom/net.hpp"

namespace evloom {
namespace {

using detail::medium;
using detail::system_error_code;

constexpr std::size_t largest_batch = 64;

result<datagram_socket> bind_now(const address& where) noexcept {
  const result<int> socket = detail::bind_socket(where, SOCK_DGRAM, false);
  if (!socket) return socket.error();
  return detail::own<datagram_socket>(*socket, medium::socket);
}

// The headers stay on the stack, out of the tasks' frames.
result<std::size_t> send_now(int socket, std::span<const outgoing_datagram> datagrams) noexcept {
  const std::size_t offered = std::min(datagrams.size(), largest_batch);
  std::array<mmsghdr, largest_batch> headers;
  std::array<iovec, largest_batch> parts;
  for (std::size_t index = 0; index < offered; ++index) {
    const outgoing_datagram& each = datagrams[index];
    parts[index] = {const_cast<std::byte*>(each.buffer.data()), each.buffer.size()};
    msghdr& header = (headers[index] = {}).msg_hdr;
    header.msg_name = const_cast<sockaddr*>(each.receiver.native());
    header.msg_namelen = each.receiver.native_size();
    header.msg_iov = &parts[index];
    header.msg_iovlen = 1;
  }
  const int count = ::sendmmsg(socket, headers.data(), offered, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) return system_error_code();
  return static_cast<std::size_t>(count);
}

result<std::size_t> receive_now(int socket, std::span<incoming_datagram> datagrams) noexcept {
  const std::size_t offered = std::min(datagrams.size(), largest_batch);
  std::array<mmsghdr, largest_batch> headers;
  std::array<iovec, largest_batch> parts;
  std::array<sockaddr_storage, largest_batch> senders;
  for (std::size_t index = 0; index < offered; ++index) {
    parts[index] = {datagrams[index].buffer.data(), datagrams[index].buffer.size()};
    msghdr& header = (headers[index] = {}).msg_hdr;
    header.msg_name = &senders[index];
    header.msg_namelen = sizeof senders[index];
    header.msg_iov = &parts[index];
    header.msg_iovlen = 1;
  }
  const int count = ::recvmmsg(socket, headers.data(), offered, MSG_DONTWAIT, nullptr);
  if (count < 0) return system_error_code();
  for (int index = 0; index < count; ++index) {
    const msghdr& header = headers[index].msg_hdr;
    incoming_datagram& each = datagrams[index];
    each.size = headers[index].msg_len;
    each.sender = address(static_cast<const sockaddr*>(header.msg_name), header.msg_namelen);
    each.truncated = (header.msg_flags & MSG_TRUNC) != 0;
  }
  return static_cast<std::size_t>(count);
}

bool must_wait(std::error_code error) noexcept {
  return error == std::errc::resource_unavailable_try_again || error == std::errc::interrupted;
}

}  // namespace

task<result<datagram_socket>> datagram_socket::bind(address where) { co_return bind_now(where); }

task<result<datagram_socket>> datagram_socket::bind(std::string where) {
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  result<datagram_socket> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (detail::is_absent_here(made.error())) made = bind_now(each);
  }
  co_return made;
}

result<datagram_socket> datagram_socket::adopt(int descriptor) noexcept {
  const result<void> checked = detail::check_socket(descriptor, SOCK_DGRAM);
  if (!checked) return checked.error();
  return detail::own<datagram_socket>(descriptor, medium::socket);
}

task<result<std::size_t>> datagram_socket::send_batch(
    std::span<const outgoing_datagram> datagrams) {
  const detail::descriptor_hold hold(state_);
  for (bool waited = false; !hold.closed(); waited = true) {
    const result<std::size_t> sent = send_now(hold.number(), datagrams);
    if (sent || !must_wait(sent.error())) co_return sent;
    // An unconnected Unix socket polls as writable however full its receiver is.
    if (waited) co_await sleep_for(std::chrono::milliseconds(1));
    const result<void> ready = co_await hold.until_writable();
    if (!ready) co_return ready.error();
  }
  co_return errc::closed;
}

task<result<std::size_t>> datagram_socket::receive_batch(std::span<incoming_datagram> datagrams) {
  const detail::descriptor_hold hold(state_);
  while (!hold.closed()) {
    const result<std::size_t> received = receive_now(hold.number(), datagrams);
    if (received || !must_wait(received.error())) co_return received;
    const result<void> ready = co_await hold.until_readable();
    if (!ready) co_return ready.error();
  }
  co_return errc::closed;
}

task<result<void>> datagram_socket::send(const_buffer buffer, address receiver) {
  const outgoing_datagram datagram{buffer, receiver};
  const result<std::size_t> sent = co_await send_batch(std::span(&datagram, 1));
  if (!sent) co_return sent.error();
  co_return result<void>();
}

task<result<incoming_datagram>> datagram_socket::receive(mutable_buffer buffer) {
  incoming_datagram datagram{buffer};
  const result<std::size_t> received = co_await receive_batch(std::span(&datagram, 1));
  if (!received) co_return received.error();
  co_return datagram;
}

result<address> datagram_socket::local_address() const noexcept {
  return detail::local_address_of(native());
}

}  // namespace evloom
