// What an end's kernel does with it: sending, receiving, resending and giving up.
#include "sim/net/conversation.hpp"
#include "sim/net/stream_socket.hpp"

namespace evloom::detail::simulated {
namespace {

// Linux's defaults: TCP_RTO_MIN, TCP_TIMEOUT_INIT and TCP_RTO_MAX, and the times that
// tcp_syn_retries and tcp_retries2 come to.
constexpr ticks first_resend_delay = 200 * millisecond;
constexpr ticks first_call_resend_delay = second;
constexpr ticks longest_resend_delay = 120 * second;
constexpr ticks call_time_limit = 127 * second;
constexpr ticks resend_time_limit = 924 * second;

constexpr std::size_t largest_packet_bytes = std::size_t{64} << 10;
// So that a slow wire delivers a steady stream.
constexpr std::size_t largest_metered_packet_bytes = 1460;

}  // namespace

void stream_end::call() {
  home().ends.add(*this);
  home().net.time.set(check_, home().net.time.now() + call_time_limit, urgency::waiting);
  send(content::call);
}

void stream_end::transmit() {
  const std::size_t largest = !out_.is_local() && out_.settings.bytes_per_second > 0
                                  ? largest_metered_packet_bytes
                                  : largest_packet_bytes;
  while (!gone_ && unsent() != 0 && window() != 0) {
    const std::size_t count = std::min({unsent(), window(), largest});
    on_wire_ += count;
    outstanding_ += count;
    send(content::data, count);
  }
  if (gone_ || !wants_finish_ || unsent() != 0 || std::exchange(sent_finish_, true)) return;
  send(content::finish);
}

void stream_end::report_window() {
  if (gone_ || unreported_ == 0 || (!out_.is_local() && unreported_ < limits_.receiving / 4))
    return;
  send(content::window, std::exchange(unreported_, 0));
}

void stream_end::send(content kind, std::size_t count) {
  timeline& time = home().net.time;
  const ticks arrival = out_.is_local() ? time.now() : out_.book(kind == content::data ? count : 0);
  packets_.push({out_.busy_until, arrival, count, kind});
  if (keep_ == nullptr) keep_ = whole.shared_from_this();
  if (delivering_ || parked_ || is_set()) return;
  if (out_.is_local()) return deliver_due();
  time.set(*this, arrival, urgency::under_way);
}

void stream_end::on_due() { deliver_due(); }

bool stream_end::can_deliver(const packet& next) const noexcept {
  if (!out_.carries() || (resend_delay_ != 0 && !home().is_on)) return false;
  if (next.kind != content::call && (next.kind != content::confirm || peer().gone_)) return true;
  // Linux drops these two while the backlog is full.
  const stream_socket* const door = stream_socket::listening_at(out_.to, peer().local, local);
  return door == nullptr || door->has_room();
}

void stream_end::deliver_due() {
  timeline& time = home().net.time;
  const std::shared_ptr<conversation> held = std::move(keep_);
  delivering_ = true;
  while (!packets_.empty() && !is_set() && !parked_) {
    if (packets_.front().arrival > time.now()) {
      time.set(*this, packets_.front().arrival, urgency::under_way);
      if (!is_set()) break;
    } else if (out_.is_held()) {
      parked_ = true;
      out_.parked.emplace_back([this, held] {
        parked_ = false;
        keep_ = held;
        deliver_due();
      });
    } else if (can_deliver(packets_.front())) {
      resend_delay_ = 0;
      if (packets_.front().kind == content::data && !out_.is_local() && !peer().out_.carries()) {
        miss_acknowledgement();
      }
      peer().receive(packets_.pop());
    } else {
      wait_to_resend();
    }
  }
  delivering_ = false;
  keep_ = is_set() ? held : nullptr;
}

void stream_end::wait_to_resend() {
  // Nobody is left to send it again, and a reset is sent only once.
  if (gone_ && !sent_finish_ && (!owes_reset_ || peer().gone_)) {
    forget_unsent(true);
    return peer().watch_peer();
  }
  timeline& time = home().net.time;
  if (resend_delay_ == 0) {
    stalled_since_ = time.now();
    resend_delay_ = established_ ? first_resend_delay : first_call_resend_delay;
  } else {
    resend_delay_ = std::min(2 * resend_delay_, longest_resend_delay);
  }
  const ticks limit = stalled_since_ + patience();
  if (time.now() >= limit) {
    if (owes_reset_) peer().fail(ETIMEDOUT, "gives up on");
    return fail(ETIMEDOUT, "gives up on");
  }
  time.set(*this, std::min(time.now() + resend_delay_, limit), urgency::waiting);
}

ticks stream_end::patience() const noexcept {
  return limits_.user_timeout != 0 ? limits_.user_timeout : resend_time_limit;
}

// The callee has lost its power, and perhaps its answer with it.
void stream_end::call_again() {
  if (packets_.empty() && peer().packets_.empty()) return send(content::call);
  watch_peer();
}

void stream_end::miss_acknowledgement() {
  if (unacknowledged_.is_set()) return;
  timeline& time = home().net.time;
  unacknowledged_since_ = time.now();
  time.set(unacknowledged_, time.now() + std::min(first_resend_delay, patience()),
           urgency::waiting);
}

void stream_end::on_resend_for_acknowledgement() {
  if (gone_ || closed_) return;
  if (!established_) return call_again();
  if (out_.carries() && peer().out_.carries()) {
    if (peer().gone_ && !peer().sent_finish_) receive_reset();
    return;
  }
  timeline& time = home().net.time;
  const ticks limit = unacknowledged_since_ + patience();
  if (time.now() >= limit) return fail(ETIMEDOUT, "gives up on");
  const ticks delay = std::min(time.now() - unacknowledged_since_, longest_resend_delay);
  time.set(unacknowledged_, std::min(time.now() + delay, limit), urgency::waiting);
}

void stream_end::receive(const packet& arrived) {
  stream_end& sender = peer();
  last_heard_ = home().net.time.now();
  probes_sent_ = 0;
  unacknowledged_.withdraw();
  if (arrived.kind == content::data) {
    sender.on_wire_ -= arrived.count;
    sender.arrived_ += arrived.count;
  }
  if (arrived.kind == content::reset) return receive_reset();
  if (arrived.kind == content::call) return receive_call();
  if (gone_ || (closed_ && arrived.kind == content::data)) {
    // A finish or a window for an end that closed in order would find it in TIME_WAIT.
    if (gone_ && sent_finish_ && arrived.kind != content::data) return;
    if (arrived.kind == content::data) {
      sender.arrived_ -= arrived.count;
      sender.bytes_.keep_first(sender.bytes_.size() - arrived.count);
    }
    gone_ = owes_reset_ = true;
    forget_unsent(false);
    return send(content::reset);
  }
  switch (arrived.kind) {
    case content::answer:
      established_ = true;
      check_.withdraw();
      tell("has made");
      send(content::confirm);
      break;
    case content::confirm:
      established_ = true;
      if (auto* const door = stream_socket::listening_at(home(), local, sender.local)) {
        return door->enqueue(*this);
      }
      return close(true);
    case content::window:
      outstanding_ -= arrived.count;
      transmit();
      break;
    case content::finish: got_finish_ = true; break;
    default: break;
  }
  wake();
}

void stream_end::receive_call() {
  // It may be the second, to a host that has restarted since the first.
  gone_ = closed_ = owes_reset_ = false;
  home().ends.add(*this);
  if (stream_socket::listening_at(home(), local, peer().local) != nullptr) {
    return send(content::answer);
  }
  gone_ = owes_reset_ = true;
  send(content::reset);
}

// As tcp_reset.
void stream_end::receive_reset() {
  if (gone_) return;
  if (!established_) return fail(ECONNREFUSED, "is refused");
  fail(got_finish_ ? EPIPE : ECONNRESET, "gets a reset on");
}

void stream_end::suffer_reset() {
  if (established_ && whole.kind == stream_kind::tcp) receive_reset();
}

void stream_end::fail(int error, const char* why) {
  if (!closed_ && !gone_ && (established_ || side_ == 0)) tell(why);
  if (!gone_) error_ = error;
  gone_ = true;
  sent_finish_ = false;
  check_.withdraw();
  forget_unsent(true);
  peer().watch_peer();
  wake();
}

void stream_end::forget_unsent(bool also_on_wire) noexcept {
  if (also_on_wire) {
    on_wire_ = 0;
    packets_.keep_first(0);
    resend_delay_ = 0;
    // The appointment stays if there is one, since it lets go of `keep_` at a safe moment.
    if (is_set()) home().net.time.set(*this, home().net.time.now(), urgency::waiting);
  }
  bytes_.keep_first(arrived_ + on_wire_);
}

void stream_end::lose_power() noexcept {
  gone_ = closed_ = true;
  sent_finish_ = false;
  owner_ = nullptr;
  check_.withdraw();
  // What waits for a slow wire has not left the host.
  while (!packets_.empty() && packets_.back().departure > home().net.time.now()) {
    if (packets_.back().kind == content::data) on_wire_ -= packets_.back().count;
    packets_.keep_first(packets_.size() - 1);
  }
  forget_unsent(resend_delay_ != 0 && !owes_reset_);
  peer().watch_peer();
}

void stream_end::drop_packets() noexcept {
  withdraw();
  const std::shared_ptr<conversation> last = std::move(keep_);
}

void stream_end::watch_peer() {
  if (gone_ || closed_ || out_.is_local()) return;
  timeline& time = home().net.time;
  if (!established_) {
    if (side_ == 0)
      time.set(unacknowledged_, time.now() + first_call_resend_delay, urgency::waiting);
    return;
  }
  // TCP probes a closed window too.
  if (unsent() != 0 && !check_.is_set()) {
    time.set(check_, time.now() + first_resend_delay, urgency::waiting);
  } else if (limits_.keep_alive_idle != 0 && !check_.is_set()) {
    time.set(check_, last_heard_ + limits_.keep_alive_idle, urgency::waiting);
  }
}

void stream_end::on_check() {
  if (!established_) return fail(ETIMEDOUT, "gives up on");
  if (unsent() != 0) return send(content::window);
  if (limits_.keep_alive_idle == 0) return;
  timeline& time = home().net.time;
  if (probes_sent_ == 0 && time.now() < last_heard_ + limits_.keep_alive_idle) return watch_peer();
  if (out_.carries() && peer().out_.carries()) {
    probes_sent_ = 0;
    last_heard_ = time.now();
    if (peer().gone_) receive_reset();
    return;
  }
  if (probes_sent_++ == limits_.keep_alive_probes) return fail(ETIMEDOUT, "gives up on");
  time.set(check_, time.now() + limits_.keep_alive_interval, urgency::waiting);
}

}  // namespace evloom::detail::simulated
