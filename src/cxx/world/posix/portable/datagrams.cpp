// One call for each datagram.
#include <algorithm>

#include "world/posix/extras.hpp"
#include "world/posix/packet_info.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// So that a busy socket leaves time for the others.
constexpr std::size_t largest_batch = 64;

// Gives how many succeeded, or the first one's error. `later` is set to what stopped the rest.
template <class Datagram, class Step>
outcome one_by_one(std::span<Datagram> all, Step step, int& later) noexcept {
  outcome count = 0;
  for (Datagram& each : all.first(std::min(all.size(), largest_batch))) {
    const outcome made = step(each);
    if (made < 0 && count == 0) return made;
    if (made < 0) {
      later = static_cast<int>(-made);
      break;
    }
    ++count;
  }
  return count;
}

// The call that meets a socket's pending error takes it away, so it is kept for the next batch.
template <class Datagram, class Step>
outcome receive_one_by_one(descriptor_state& socket, std::span<Datagram> all, Step step) noexcept {
  posix_extras* const extras = posix_extras::of(socket);
  if (extras == nullptr) return -ENOMEM;
  if (extras->deferred_error != 0) return -std::exchange(extras->deferred_error, 0);
  int later = EAGAIN;
  const outcome made = one_by_one(all, step, later);
  if (later != EAGAIN) extras->deferred_error = later;
  return made;
}

// `local` is null if the destination is not wanted.
outcome receive_one(int socket, const address* local, datagram_run& run) noexcept {
  iovec part{run.buffer.data(), run.buffer.size()};
  sockaddr_storage sender{};
  control_room<datagram_control_bytes> control;
  msghdr header = header_for_receiving(part, sender);
  // Given room, a Unix socket would install descriptors that nobody asked for.
  if (local != nullptr && local->family() != AF_UNIX) {
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
  }
  const ssize_t size = ::recvmsg(socket, &header, MSG_DONTWAIT);
  if (size < 0) return -errno;
  run.size = run.stride = static_cast<std::size_t>(size);
  run.truncated = (header.msg_flags & MSG_TRUNC) != 0;
  run.envelope = {{reinterpret_cast<const sockaddr*>(&sender), header.msg_namelen}, {}};
  if (local == nullptr) return size;
  run.envelope.destination = *local;
  for (cmsghdr* each = CMSG_FIRSTHDR(&header); each != nullptr; each = next_control(header, each)) {
    note_destination(*each, local->port(), run.envelope);
  }
  return size;
}

}  // namespace

outcome posix_world::send_datagrams(descriptor_state& socket,
                                    std::span<const outgoing_datagram> datagrams,
                                    const address* source) noexcept {
  const auto send = [&](const outgoing_datagram& each) {
    iovec part{const_cast<std::byte*>(each.buffer.data()), each.buffer.size()};
    control_room<source_control_bytes> control;
    msghdr header = header_for_sending(part, each.receiver);
    header.msg_control = &control;
    if (source != nullptr) add_source(header, *source);
    return send_one(socket, header);
  };
  // The caller offers the rest again, and hears why then.
  int ignored = 0;
  return one_by_one(datagrams, send, ignored);
}

outcome posix_world::receive_datagrams(descriptor_state& socket,
                                       std::span<incoming_datagram> datagrams) noexcept {
  return receive_one_by_one(socket, datagrams, [&](incoming_datagram& each) {
    datagram_run run{each.buffer};
    const outcome made = receive_one(socket.number, nullptr, run);
    if (made < 0) return made;
    each.size = run.size;
    each.sender = run.envelope.sender;
    each.truncated = run.truncated;
    return made;
  });
}

outcome posix_world::receive_runs(descriptor_state& socket, const address& local,
                                  std::span<datagram_run> runs) noexcept {
  return receive_one_by_one(
      socket, runs, [&](datagram_run& each) { return receive_one(socket.number, &local, each); });
}

bool posix_world::join_datagrams(descriptor_state&) noexcept { return false; }

}  // namespace evloom::detail
