// Once a socket has had a receiver, the kernel may give several datagrams as one run. That cannot
// be turned off safely: runs that are queued stay joined, and the kernel stops saying so
// (udp_recvmsg). So from then on every receive reads runs, and one that wants fewer datagrams than
// a run holds leaves the rest in the socket's intake, where every receive looks first.
#include "io/sockets.hpp"

namespace evloom {
namespace detail {
namespace {

// No UDP packet is larger, joined or not.
constexpr std::size_t run_room_bytes = std::size_t{64} << 10;
constexpr std::size_t most_at_once = 64;

// Takes the first datagram off a run, whose buffer then begins at the second.
const_buffer take_first(datagram_run& run) noexcept {
  const const_buffer first(run.buffer.data(), std::min(run.stride, run.size));
  run.size -= first.size();
  run.buffer = {run.buffer.data() + first.size(), run.size};
  return first;
}

}  // namespace

// What the receives of one socket share.
class datagram_intake {
 public:
  // Throws std::bad_alloc.
  void join_datagrams(descriptor_state& socket) {
    if (joined_) return;
    lowlevel::pooled_buffer room(run_room_bytes);
    joined_ = socket.home->join_datagrams(socket);
    if (joined_) room_ = std::move(room);
  }

  outcome receive(descriptor_state& socket, std::span<incoming_datagram> datagrams) noexcept {
    if (!joined_) return socket.home->receive_datagrams(socket, datagrams);
    outcome count = 0;
    for (incoming_datagram& each : datagrams.first(std::min(datagrams.size(), most_at_once))) {
      // Only the first may ask the kernel, since an error after it would have nobody to go to.
      if (count != 0 && !has_rest_) break;
      if (const outcome made = refill(socket); made < 0) return made;
      each.sender = rest_.envelope.sender;
      copy_first(each);
      ++count;
    }
    return count;
  }

  outcome receive(descriptor_state& socket, mutable_buffer buffer,
                  datagram_socket::arrival& into) noexcept {
    if (!joined_) {
      datagram_run run{buffer};
      const outcome made = read_runs(socket, {&run, 1});
      into = {run.size, run.envelope, run.truncated};
      return made;
    }
    if (const outcome made = refill(socket); made < 0) return made;
    incoming_datagram one{buffer};
    copy_first(one);
    into = {one.size, rest_.envelope, one.truncated};
    return 1;
  }

  // Each buffer must hold the largest run.
  outcome receive(descriptor_state& socket, std::span<datagram_run> runs) noexcept {
    if (!std::exchange(has_rest_, false)) return read_runs(socket, runs);
    const mutable_buffer room = std::exchange(runs[0], rest_).buffer;
    std::copy_n(rest_.buffer.data(), rest_.size, room.data());
    runs[0].buffer = room;
    return 1;
  }

 private:
  outcome read_runs(descriptor_state& socket, std::span<datagram_run> runs) noexcept {
    // An adopted socket may be bound only by its first send.
    if (local_.family() != AF_UNIX && local_.port() == 0) {
      const result<address> local = socket.home->local_address(socket);
      if (!local) return -local.error().value();
      if (local->family() != AF_UNIX) {
        const result<void> asked = socket.home->report_destinations(socket);
        if (!asked) return -asked.error().value();
      }
      local_ = *local;
    }
    return socket.home->receive_runs(socket, local_, runs);
  }

  outcome refill(descriptor_state& socket) noexcept {
    if (has_rest_) return 1;
    rest_.buffer = {room_.data(), room_.size()};
    const outcome made = read_runs(socket, {&rest_, 1});
    has_rest_ = made > 0;
    return made;
  }

  void copy_first(incoming_datagram& into) noexcept {
    const const_buffer first = take_first(rest_);
    has_rest_ = rest_.size != 0;
    into.size = std::min(first.size(), into.buffer.size());
    into.truncated = into.size != first.size() || (rest_.truncated && !has_rest_);
    std::copy_n(first.data(), into.size, into.buffer.data());
  }

  address local_;
  lowlevel::pooled_buffer room_;
  datagram_run rest_{};
  // Not the same as a size, since a datagram may be empty.
  bool has_rest_ = false;
  bool joined_ = false;
};

// A batch_receiver's memory, of which the system backs only the pages that datagrams reach.
class datagram_harvest {
 public:
  using views = std::span<const datagram_socket::view>;

  datagram_harvest(descriptor_state* socket, std::shared_ptr<datagram_intake> intake)
      : hold_(socket), intake_(std::move(intake)), room_(most_runs * run_spacing_bytes) {
    views_.reserve(most_runs * most_datagrams_in_run);
  }

  static task<result<views>> next(std::shared_ptr<datagram_harvest> self) {
    if (self == nullptr) co_return errc::closed;
    if (self->in_use_) co_return errc::busy;
    const use turn(self->in_use_);
    datagram_harvest& harvest = *self;
    const auto fill = [&harvest](descriptor_state& socket) { return harvest.fill(socket); };
    const result<std::size_t> count =
        co_await request(harvest.hold_.state, io_kind::other_reading, "receive on", fill);
    if (!count) co_return count.error();
    co_return harvest.take_apart(*count);
  }

 private:
  static constexpr std::size_t most_runs = 16;
  // UDP_MAX_SEGMENTS.
  static constexpr std::size_t most_datagrams_in_run = 128;
  // Not a power of two, or the runs' first bytes would all compete for the same lines of the cache.
  static constexpr std::size_t run_spacing_bytes = run_room_bytes + 256;

  class use {
   public:
    explicit use(bool& flag) noexcept : flag_(flag) { flag_ = true; }
    use(const use&) = delete;
    use& operator=(const use&) = delete;
    ~use() { flag_ = false; }

   private:
    bool& flag_;
  };

  outcome fill(descriptor_state& socket) noexcept {
    for (std::size_t index = 0; index != most_runs; ++index) {
      runs_[index].buffer = {room_.data() + index * run_spacing_bytes, run_room_bytes};
    }
    return intake_->receive(socket, runs_);
  }

  views take_apart(std::size_t count) {
    views_.clear();
    for (datagram_run& run : std::span(runs_).first(count)) {
      do {
        views_.push_back({take_first(run), &run.envelope, false});
      } while (run.size != 0);
      views_.back().truncated = run.truncated;
    }
    return views_;
  }

  descriptor_hold hold_;
  std::shared_ptr<datagram_intake> intake_;
  lowlevel::pooled_buffer room_;
  std::array<datagram_run, most_runs> runs_{};
  std::vector<datagram_socket::view> views_;
  bool in_use_ = false;
};

}  // namespace detail

using detail::descriptor_state;
using detail::io_kind;

const std::shared_ptr<detail::datagram_intake>& datagram_socket::intake() {
  if (intake_ == nullptr) intake_ = std::make_shared<detail::datagram_intake>();
  return intake_;
}

task<result<std::size_t>> datagram_socket::receive_batch(std::span<incoming_datagram> datagrams) {
  const auto kept = intake();
  const auto receive = [&](descriptor_state& socket) { return kept->receive(socket, datagrams); };
  co_return co_await detail::request(state_, io_kind::other_reading, "receive on", receive);
}

task<result<incoming_datagram>> datagram_socket::receive(mutable_buffer buffer) {
  incoming_datagram datagram{buffer};
  const result<std::size_t> received = co_await receive_batch(std::span(&datagram, 1));
  if (!received) co_return received.error();
  co_return datagram;
}

task<result<datagram_socket::arrival>> datagram_socket::receive_with_destination(
    mutable_buffer buffer) {
  const auto kept = intake();
  arrival got;
  const auto receive = [&](descriptor_state& socket) { return kept->receive(socket, buffer, got); };
  const result<std::size_t> received =
      co_await detail::request(state_, io_kind::other_reading, "receive on", receive);
  if (!received) co_return received.error();
  co_return got;
}

datagram_socket::batch_receiver datagram_socket::receiver() {
  batch_receiver made;
  if (!is_open()) return made;
  made.harvest_ = std::make_shared<detail::datagram_harvest>(state_, intake());
  intake_->join_datagrams(*state_);
  return made;
}

task<result<std::span<const datagram_socket::view>>> datagram_socket::batch_receiver::next() {
  return detail::datagram_harvest::next(harvest_);
}

}  // namespace evloom
