// What an end's owner does with it.
#include "sim/net/conversation.hpp"

#include <cstring>

namespace evloom::detail::simulated {

stream_end::stream_end(conversation& all, station& here, station& there, unsigned side)
    : whole(all), out_(here.net.wire_between(here, there)), side_(static_cast<std::uint8_t>(side)) {
  limits_.sending = limits_.receiving = here.net.settings.socket_buffer;
}

std::uint64_t stream_end::flow() const noexcept { return 2 * whole.number + side_; }

void stream_end::wake() const noexcept {
  if (owner_ != nullptr) owner_->wake();
}

void stream_end::tell(const char* what) const {
  home().tell(what + (" connection " + std::to_string(whole.number)));
}

void stream_end::set_limits(const stream_limits& wanted) {
  limits_ = wanted;
  if (!established_) return;
  report_window();
  peer().transmit();
  peer().wake();
  check_.withdraw();
  watch_peer();
  wake();
}

std::size_t stream_end::window() const noexcept {
  return peer().limits_.receiving - std::min(outstanding_, peer().limits_.receiving);
}

std::size_t stream_end::shortened(std::size_t count) noexcept {
  const network& net = home().net;
  dice& chance = home().chance;
  if (count < 2 || !chance.chance(net.settings.short_transfers + net.trouble.short_transfers)) {
    return count;
  }
  // Headers and lengths are what programs most often expect to get whole.
  constexpr std::size_t header_bytes = 8;
  const std::size_t most = chance.one_in(3) ? std::min(count - 1, header_bytes) : count - 1;
  return 1 + chance.below(most);
}

bool stream_end::is_readable() const noexcept {
  return peer().arrived_ != 0 || got_finish_ || gone_;
}

// In the order of tcp_recvmsg and unix_stream_read_generic.
outcome stream_end::read(mutable_buffer buffer, std::size_t most) {
  stream_end& writer = peer();
  if (writer.arrived_ == 0) {
    if (got_finish_ && whole.kind == stream_kind::tcp) return 0;
    return got_finish_ || gone_ ? -take_error() : -EAGAIN;
  }
  const std::size_t count = shortened(std::min({buffer.size(), writer.arrived_, most}));
  std::memcpy(buffer.data(), &writer.bytes_.front(), count);
  home().net.events.moved(home().number, happening::read, writer.flow(), read_,
                          {buffer.data(), count});
  writer.bytes_.drop(count);
  writer.arrived_ -= count;
  read_ += count;
  unreported_ += count;
  report_window();
  return static_cast<outcome>(count);
}

outcome stream_end::write(std::span<const const_buffer> parts, std::size_t skipped,
                          std::size_t most) {
  if (whole.kind == stream_kind::tcp && error_ != 0) return -take_error();
  if (gone_ || wants_finish_) return -EPIPE;
  const std::size_t room = limits_.sending + window();
  if (room <= unsent()) return -EAGAIN;
  std::size_t offered = 0;
  for_each_piece(parts, skipped, std::min(room - unsent(), most),
                 [&](std::string_view piece) { offered += piece.size(); });
  const std::size_t count = shortened(offered);
  if (count == 0) return 0;
  for_each_piece(parts, skipped, count,
                 [&](std::string_view piece) { bytes_.append(std::as_bytes(std::span(piece))); });
  home().net.events.moved(home().number, happening::wrote, flow(), written_,
                          {&bytes_.back() + 1 - count, count});
  written_ += count;
  transmit();
  if (peer().gone_) watch_peer();
  return static_cast<outcome>(count);
}

outcome stream_end::shut_down() {
  if (whole.kind == stream_kind::tcp && (gone_ || (sent_finish_ && got_finish_))) return -ENOTCONN;
  if (!std::exchange(wants_finish_, true)) tell("finishes writing on");
  transmit();
  wake();
  return 0;
}

void stream_end::close(bool abruptly) {
  owner_ = nullptr;
  closed_ = true;
  check_.withdraw();
  if (gone_) return;
  const bool leaves_unread = peer().arrived_ != 0 && whole.kind != stream_kind::pipe;
  if (!established_) {
    gone_ = true;
    forget_unsent(true);
  } else if (whole.kind != stream_kind::tcp) {
    tell("closes");
    gone_ = peer().gone_ = peer().got_finish_ = true;
    peer().error_ = abruptly || leaves_unread ? ECONNRESET : 0;
    peer().wake();
  } else if (sent_finish_ && got_finish_) {
    gone_ = true;
  } else if (abruptly || leaves_unread) {
    tell(abruptly ? "resets" : "leaves bytes unread, and so resets");
    gone_ = true;
    forget_unsent(false);
    send(content::reset);
  } else {
    tell("closes");
    wants_finish_ = true;
    transmit();
  }
}

}  // namespace evloom::detail::simulated
