// A connection: TCP, a Unix stream or a pipe.
//
// Each end has one queue of the bytes that it wrote and the other has not read: first those that
// have arrived, then those on the wire, then those that wait for the other's window. Packets carry
// only counts, and never overtake each other. One that cannot arrive stays first, and is tried
// again as TCP would send it again. Inside a host each arrives at once, as on Linux's loopback.
#pragma once

#include <array>
#include <memory>

#include "sim/base/fifo.hpp"
#include "sim/base/resource.hpp"
#include "sim/net/network.hpp"

namespace evloom::detail::simulated {

class conversation;

enum class stream_kind : std::uint8_t { tcp, unix_socket, pipe };

struct stream_limits {
  std::size_t sending = 0;
  std::size_t receiving = 0;
  // These are 0 where they are off.
  ticks user_timeout = 0;
  ticks keep_alive_idle = 0;
  ticks keep_alive_interval = 0;
  int keep_alive_probes = 0;
};

class stream_end final : public member_of<station>, private appointment {
 public:
  stream_end(conversation& whole, station& here, station& there, unsigned side);

  // Begins TCP's handshake. The outcome is in is_established and take_error.
  void call();
  void establish() noexcept { established_ = true; }
  void set_owner(resource* owner) noexcept { owner_ = owner; }
  void set_limits(const stream_limits& wanted);

  outcome read(mutable_buffer buffer, std::size_t most);
  outcome write(std::span<const const_buffer> parts, std::size_t skipped, std::size_t most);
  outcome shut_down();
  // The end may be gone afterwards.
  void close(bool abruptly);

  bool is_established() const noexcept { return established_; }
  bool is_readable() const noexcept;
  int take_error() noexcept { return std::exchange(error_, 0); }
  std::size_t undelivered() const noexcept { return bytes_.size() - arrived_; }
  std::uint64_t written() const noexcept { return written_; }
  stream_end& peer() const noexcept;
  station& home() const noexcept { return out_.from; }
  void wake() const noexcept;

  // As if a reset had come from the network.
  void suffer_reset();
  void lose_power() noexcept;
  // For the end of the simulation. The conversation may be gone afterwards.
  void drop_packets() noexcept;
  // The peer may have gone without a word, which only keep-alive probes would find.
  void watch_peer();

  place local;
  conversation& whole;

 private:
  enum class content : std::uint8_t { call, answer, confirm, data, window, finish, reset };

  struct packet {
    ticks departure;
    ticks arrival;
    std::size_t count;
    content kind;
  };

  void send(content kind, std::size_t count = 0);
  void transmit();
  void report_window();
  void on_due() override;
  void deliver_due();
  bool can_deliver(const packet& next) const noexcept;
  void wait_to_resend();
  void receive(const packet& arrived);
  void receive_call();
  void receive_reset();
  void fail(int error, const char* why);
  void forget_unsent(bool also_on_wire) noexcept;
  void on_check();
  ticks patience() const noexcept;
  void call_again();
  void miss_acknowledgement();
  void on_resend_for_acknowledgement();
  std::size_t unsent() const noexcept { return bytes_.size() - arrived_ - on_wire_; }
  std::size_t window() const noexcept;
  std::size_t shortened(std::size_t count) noexcept;
  std::uint64_t flow() const noexcept;
  void tell(const char* what) const;

  wire& out_;
  resource* owner_ = nullptr;
  fifo<std::byte> bytes_;
  fifo<packet> packets_;
  std::size_t arrived_ = 0;
  std::size_t on_wire_ = 0;
  // Sent, and not yet reported as read.
  std::size_t outstanding_ = 0;
  // Read here, and not yet reported to the peer.
  std::size_t unreported_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  ticks last_heard_ = 0;
  int error_ = 0;
  std::uint8_t side_;
  bool established_ = false;
  bool wants_finish_ = false;
  bool sent_finish_ = false;
  bool got_finish_ = false;
  // By its owner.
  bool closed_ = false;
  // The kernel knows of it no more, and answers packets with a reset.
  bool gone_ = false;
  bool delivering_ = false;
  bool parked_ = false;
  // It has met a packet with a reset, which that packet's resending would draw out again.
  bool owes_reset_ = false;
  stream_limits limits_;
  // Set while there are packets.
  std::shared_ptr<conversation> keep_;
  ticks stalled_since_ = 0;
  // 0 unless the first packet has failed to arrive.
  ticks resend_delay_ = 0;
  int probes_sent_ = 0;
  // For the handshake's time limit, and later for keep-alive.
  reminder<stream_end, &stream_end::on_check> check_{*this};
  // Set while what has arrived goes unanswered: the way back is cut, or a callee has crashed.
  reminder<stream_end, &stream_end::on_resend_for_acknowledgement> unacknowledged_{*this};
  ticks unacknowledged_since_ = 0;
};

class conversation : public std::enable_shared_from_this<conversation>,
                     public member_of<conversation> {
 public:
  conversation(station& caller, station& callee, stream_kind wanted)
      : number(++caller.net.connections_made),
        kind(wanted),
        ends{{{*this, caller, callee, 0}, {*this, callee, caller, 1}}} {
    caller.net.conversations.add(*this);
  }

  const std::uint64_t number;
  const stream_kind kind;
  std::array<stream_end, 2> ends;
};

inline stream_end& stream_end::peer() const noexcept { return whole.ends[side_ ^ 1U]; }

}  // namespace evloom::detail::simulated
