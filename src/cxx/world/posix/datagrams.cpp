#include <algorithm>

#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

constexpr std::size_t largest_batch = 64;

}  // namespace

// The headers stay on the stack, out of the tasks' frames.
outcome posix_world::send_datagrams(descriptor_state& socket,
                                    std::span<const outgoing_datagram> datagrams) noexcept {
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
  const int count = ::sendmmsg(socket.number, headers.data(), offered, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) return -errno;
  return count;
}

outcome posix_world::receive_datagrams(descriptor_state& socket,
                                       std::span<incoming_datagram> datagrams) noexcept {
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
  const int count = ::recvmmsg(socket.number, headers.data(), offered, MSG_DONTWAIT, nullptr);
  if (count < 0) return -errno;
  for (int index = 0; index < count; ++index) {
    const msghdr& header = headers[index].msg_hdr;
    incoming_datagram& each = datagrams[index];
    each.size = headers[index].msg_len;
    each.sender = address(static_cast<const sockaddr*>(header.msg_name), header.msg_namelen);
    each.truncated = (header.msg_flags & MSG_TRUNC) != 0;
  }
  return count;
}

}  // namespace evloom::detail
