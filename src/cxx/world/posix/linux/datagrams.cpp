// The headers stay on the stack, out of the tasks' frames.
#include <netinet/in.h>
#include <netinet/udp.h>

#include <algorithm>
#include <numeric>

#include "world/posix/control.hpp"
#include "world/posix/packet_info.hpp"
#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

// Also the most that older kernels cut from one buffer (UDP_MAX_SEGMENTS).
constexpr std::size_t largest_batch = 64;
// What fits in one IPv4 packet.
constexpr std::size_t largest_run_bytes = 65507;

using datagrams_out = std::span<const outgoing_datagram>;

// How many of the first datagrams the kernel could cut from one buffer.
std::size_t run_length(datagrams_out datagrams) noexcept {
  const std::size_t stride = datagrams[0].buffer.size();
  std::size_t count = 1;
  for (std::size_t bytes = stride; count != datagrams.size();) {
    const std::size_t size = datagrams[count].buffer.size();
    bytes += size;
    if (size == 0 || size > stride || bytes > largest_run_bytes) break;
    if (datagrams[count].receiver != datagrams[0].receiver) break;
    ++count;
    if (size != stride) break;
  }
  return count;
}

// The arguments of one sendmmsg.
class send_plan {
 public:
  send_plan(datagrams_out datagrams, const address* source, bool in_runs) noexcept {
    while (!datagrams.empty()) {
      const std::size_t length = in_runs ? run_length(datagrams) : 1;
      add(datagrams.first(length), source);
      datagrams = datagrams.subspan(length);
    }
  }

  // Gives the number of datagrams.
  outcome send(int socket) noexcept {
    const int count = ::sendmmsg(socket, headers_.data(), count_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) return -errno;
    sent_ = count;
    return std::accumulate(lengths_.begin(), lengths_.begin() + count, outcome{0});
  }

  bool stopped_at_a_run() const noexcept { return sent_ != count_ && lengths_[sent_] > 1; }

 private:
  void add(datagrams_out run, const address* source) noexcept {
    msghdr& header = (headers_[count_] = {}).msg_hdr;
    header.msg_name = const_cast<sockaddr*>(run[0].receiver.native());
    header.msg_namelen = run[0].receiver.native_size();
    header.msg_iov = &parts_[part_count_];
    const std::byte* end = nullptr;
    for (const outgoing_datagram& each : run) {
      // The kernel copies one long piece faster than many short ones.
      if (header.msg_iovlen == 0 || each.buffer.data() != end) {
        header.msg_iov[header.msg_iovlen++] = {const_cast<std::byte*>(each.buffer.data()), 0};
      }
      header.msg_iov[header.msg_iovlen - 1].iov_len += each.buffer.size();
      end = each.buffer.data() + each.buffer.size();
    }
    part_count_ += header.msg_iovlen;
    header.msg_control = &controls_[count_];
    if (source != nullptr) add_source(header, *source);
    if (run.size() > 1) {
      const auto stride = static_cast<std::uint16_t>(run[0].buffer.size());
      add_control(header, SOL_UDP, UDP_SEGMENT, &stride, sizeof stride);
    }
    lengths_[count_++] = static_cast<std::uint8_t>(run.size());
  }

  using control = control_room<source_control_bytes + control_space(sizeof(std::uint16_t))>;

  std::array<mmsghdr, largest_batch> headers_;
  std::array<iovec, largest_batch> parts_;
  std::array<control, largest_batch> controls_;
  std::array<std::uint8_t, largest_batch> lengths_;
  std::size_t count_ = 0;
  std::size_t part_count_ = 0;
  std::size_t sent_ = 0;
};

// udp_send_skb gives EINVAL, or lately EMSGSIZE, for a datagram that needs fragmenting, EINVAL
// without checksums, and EIO under IPsec or on a device that cannot sum. A run also needs more
// memory at once.
bool may_be_about_runs(outcome error) noexcept {
  return error == -EINVAL || error == -EMSGSIZE || error == -EIO || error == -ENOBUFS ||
         error == -ENOMEM;
}

void describe(datagram_run& run, mmsghdr& received, const address& local) noexcept {
  msghdr& header = received.msg_hdr;
  run.size = run.stride = received.msg_len;
  run.truncated = (header.msg_flags & MSG_TRUNC) != 0;
  run.envelope = {{static_cast<const sockaddr*>(header.msg_name), header.msg_namelen}, local};
  for (cmsghdr* each = CMSG_FIRSTHDR(&header); each != nullptr; each = next_control(header, each)) {
    if (int stride = 0; read_control(*each, SOL_UDP, UDP_GRO, stride) && stride > 0) {
      run.stride = stride;
    } else {
      note_destination(*each, local.port(), run.envelope);
    }
  }
}

}  // namespace

outcome posix_world::send_datagrams(descriptor_state& socket, datagrams_out datagrams,
                                    const address* source) noexcept {
  datagrams = datagrams.first(std::min(datagrams.size(), largest_batch));
  send_plan plan(datagrams, source, socket.traits.segments);
  const outcome made = plan.send(socket.number);
  // sendmmsg keeps to itself why it stopped part way.
  if (!plan.stopped_at_a_run() || (made < 0 && !may_be_about_runs(made))) return made;
  const outcome before = std::max<outcome>(made, 0);
  const outcome singly = send_plan(datagrams.subspan(before), source, false).send(socket.number);
  return before == 0 ? singly : before + std::max<outcome>(singly, 0);
}

outcome posix_world::receive_datagrams(descriptor_state& socket,
                                       std::span<incoming_datagram> datagrams) noexcept {
  const std::size_t offered = std::min(datagrams.size(), largest_batch);
  std::array<mmsghdr, largest_batch> headers;
  std::array<iovec, largest_batch> parts;
  std::array<sockaddr_storage, largest_batch> senders;
  for (std::size_t index = 0; index < offered; ++index) {
    parts[index] = {datagrams[index].buffer.data(), datagrams[index].buffer.size()};
    headers[index] = {header_for_receiving(parts[index], senders[index]), 0};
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

outcome posix_world::receive_runs(descriptor_state& socket, const address& local,
                                  std::span<datagram_run> runs) noexcept {
  constexpr std::size_t most_runs = 16;
  const std::size_t offered = std::min(runs.size(), most_runs);
  std::array<mmsghdr, most_runs> headers;
  std::array<iovec, most_runs> parts;
  std::array<sockaddr_storage, most_runs> senders;
  std::array<control_room<datagram_control_bytes>, most_runs> controls;
  for (std::size_t index = 0; index < offered; ++index) {
    parts[index] = {runs[index].buffer.data(), runs[index].buffer.size()};
    msghdr& header =
        (headers[index] = {header_for_receiving(parts[index], senders[index]), 0}).msg_hdr;
    // Given room, a Unix socket would install descriptors that nobody asked for.
    if (local.family() == AF_UNIX) continue;
    header.msg_control = &controls[index];
    header.msg_controllen = datagram_control_bytes;
  }
  const int count = ::recvmmsg(socket.number, headers.data(), offered, MSG_DONTWAIT, nullptr);
  if (count < 0) return -errno;
  for (int index = 0; index < count; ++index) describe(runs[index], headers[index], local);
  return count;
}

bool posix_world::join_datagrams(descriptor_state& socket) noexcept {
  const int on = 1;
  return set_option(socket, SOL_UDP, UDP_GRO, {&on, sizeof on}).has_value();
}

}  // namespace evloom::detail
