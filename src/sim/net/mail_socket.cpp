#include "sim/net/mail_socket.hpp"

#include <netinet/in.h>

#include <bit>
#include <cstring>

#include "io/multicast.hpp"

namespace evloom::detail::simulated {
namespace {

// What a datagram is charged besides its bytes, about as Linux does.
constexpr std::size_t letter_overhead_bytes = 576;
constexpr double injected_datagram_trouble = 0.2;

bool is_group(const ip& receiver) noexcept {
  return receiver.is_multicast() || receiver.is_broadcast();
}

std::string words_for(const char* verb, std::size_t size, const char* way, const address& other) {
  return verb + (" a datagram of " + count_of(size, "byte")) + way + other.to_string();
}

// The history puts it into words only if somebody reads it.
template <bool Sends>
void tell_datagram(const station& here, const place& other, const_buffer payload) {
  using halves = std::array<std::uint64_t, 2>;
  const auto spell = [](const occurrence& past) {
    const place peer{std::bit_cast<ip>(halves{past.flow, past.offset}), past.port};
    return words_for(Sends ? "sends" : "reads", past.size, Sends ? " to " : " from ",
                     peer.to_address());
  };
  const auto host = std::bit_cast<halves>(other.host);
  here.net.events.add({.time = here.net.time.now(),
                       .host = here.number,
                       .port = other.port,
                       .flow = host[0],
                       .offset = host[1],
                       .size = payload.size(),
                       .spell = spell},
                      payload);
}

}  // namespace

outcome mail_socket::set_option(int level, int name, const_buffer value) {
  const std::optional<membership> change = membership_in(level, name);
  if (!change || family_ == AF_UNIX) return socket::set_option(level, name, value);
  const std::optional<address> named = group_in(value);
  if (!named) return -EINVAL;
  const ip group = place::of(*named).host;
  if (!group.is_multicast()) return -EINVAL;
  if (change == membership::leave) return std::erase(groups_, group) != 0 ? 0 : -EADDRNOTAVAIL;
  if (std::find(groups_.begin(), groups_.end(), group) != groups_.end()) return -EADDRINUSE;
  groups_.push_back(group);
  return 0;
}

outcome mail_socket::connect(const address& where, bool /*again*/) {
  if (family_ == AF_UNIX) return connect_unix(where);
  if (const int error = check_family(where)) return -error;
  place wanted = place::of(where);
  if (wanted.host.is_any()) wanted.host = ip::loopback(wanted.host.is_four());
  place source;
  if (const outcome made = choose_source(wanted.host, nullptr, source); made != 0) return made;
  if (local_.host.is_any()) local_.host = source.host;
  peer_ = wanted.to_address();
  return 0;
}

result<address> mail_socket::peer_address() const noexcept {
  if (!peer_) return system_error_code(ENOTCONN);
  return *peer_;
}

outcome mail_socket::choose_source(const ip& receiver, const address* wanted, place& chosen) {
  if (receiver.is_broadcast() && number_option(SOL_SOCKET, SO_BROADCAST) == 0) return -EACCES;
  const std::optional<ip> routed = here_.source_for(receiver);
  if (!routed) return -ENETUNREACH;
  if (const outcome made = has_port_ ? 0 : take_port(local_); made != 0) return made;
  chosen = {local_.host.is_any() || is_group(local_.host) ? *routed : local_.host, local_.port};
  if (wanted != nullptr && wanted->family() != AF_UNSPEC) {
    if (wanted->family() == AF_UNIX) return -EINVAL;
    const ip named = place::of(*wanted).host;
    if (!named.is_any() && !here_.has(named)) return -ENETUNREACH;
    if (!named.is_any()) chosen.host = named;
  }
  if (chosen.host.is_four() != receiver.is_four()) return -ENETUNREACH;
  return chosen.host.is_loopback() && !here_.has(receiver) && !is_group(receiver) ? -EINVAL : 0;
}

outcome mail_socket::send(const outgoing_datagram& datagram, const address* source) {
  if (family_ == AF_UNIX) return send_unix(datagram);
  const bool is_named = datagram.receiver.family() != AF_UNSPEC;
  if (!is_named && !peer_) return -EDESTADDRREQ;
  const address& receiver = is_named ? datagram.receiver : *peer_;
  if (const int error = check_family(receiver)) return -error;
  letter sent{nullptr, {}, place::of(receiver)};
  if (sent.to.port == 0) return -EINVAL;
  if (sent.to.host.is_any()) sent.to.host = ip::loopback(sent.to.host.is_four());
  if (const outcome made = choose_source(sent.to.host, source, sent.from); made != 0) return made;
  const std::size_t largest_payload = sent.to.host.is_four() ? 65507 : 65527;
  if (datagram.buffer.size() > largest_payload) return -EMSGSIZE;
  if (error_ != 0) return -std::exchange(error_, 0);

  sent.bytes = std::make_shared<std::string>(as_text(datagram.buffer));
  tell_datagram<true>(here_, sent.to, datagram.buffer);
  network& net = here_.net;
  if (is_group(sent.to.host)) {
    const bool loops = sent.to.host.is_four()
                           ? number_option(IPPROTO_IP, IP_MULTICAST_LOOP) != 0
                           : number_option(IPPROTO_IPV6, IPV6_MULTICAST_LOOP) != 0;
    for (station* const each : net.stations()) {
      const bool reaches =
          each == &here_ ? loops || sent.to.host.is_broadcast() : !sent.from.host.is_loopback();
      if (reaches) post(net.wire_between(here_, *each), sent);
    }
  } else if (station* const there =
                 here_.has(sent.to.host) ? &here_ : net.station_at(sent.to.host)) {
    post(net.wire_between(here_, *there), sent);
  }
  return 0;
}

mail_socket* mail_socket::unix_peer() const noexcept {
  const std::shared_ptr<mail_socket*> alive = unix_peer_.lock();
  return alive != nullptr ? *alive : nullptr;
}

result<mail_socket*> mail_socket::find_receiver(const address& where) const {
  if (const int error = check_family(where)) return system_error_code(error);
  const result<socket*> found = find_unix(where);
  if (!found) return found.error();
  auto* const receiver = dynamic_cast<mail_socket*>(*found);
  if (receiver == nullptr) return system_error_code(EPROTOTYPE);
  return receiver;
}

// As unix_dgram_disconnected.
void mail_socket::leave_unix_peer() noexcept {
  mail_socket* const former = unix_peer();
  if (!inbox_.empty() && former != nullptr && former != this && former->unix_peer() == this) {
    former->error_ = ECONNRESET;
    former->wake();
  }
  inbox_.keep_first(0);
  inbox_bytes_ = 0;
  peer_.reset();
  unix_peer_.reset();
}

outcome mail_socket::connect_unix(const address& where) {
  const result<mail_socket*> found = find_receiver(where);
  if (!found) return -found.error().value();
  mail_socket& other = **found;
  if (!other.hears(*this)) return -EPERM;
  if (other.self_ == nullptr) other.self_ = std::make_shared<mail_socket*>(&other);
  if (peer_ && unix_peer() != &other) leave_unix_peer();
  peer_ = other.local_address();
  unix_peer_ = other.self_;
  return 0;
}

// In the order of unix_dgram_sendmsg.
outcome mail_socket::send_unix(const outgoing_datagram& datagram) {
  const bool is_named = datagram.receiver.family() != AF_UNSPEC;
  if (!is_named && !peer_) return -ENOTCONN;
  if (datagram.buffer.size() > static_cast<std::size_t>(number_option(SOL_SOCKET, SO_SNDBUF))) {
    return -EMSGSIZE;
  }
  if (error_ != 0) return -std::exchange(error_, 0);
  const result<mail_socket*> found = is_named ? find_receiver(datagram.receiver) : unix_peer();
  if (!found) return -found.error().value();
  mail_socket* const receiver = *found;
  if (receiver == nullptr) {
    leave_unix_peer();
    return -ECONNREFUSED;
  }
  if (!receiver->hears(*this)) return -EPERM;
  if (!receiver->has_room()) {
    // As Linux's poll does for it, which makes the sender try again at intervals.
    wake();
    return -EAGAIN;
  }
  here_.tell(words_for("sends", datagram.buffer.size(), " to ", receiver->local_address()),
             datagram.buffer);
  receiver->put({std::make_shared<std::string>(as_text(datagram.buffer)), {}, {}, unix_name_});
  return 0;
}

void mail_socket::post(wire& way, const letter& sent) {
  if (way.is_local()) return arrive(way, sent);
  network& net = way.from.net;
  const double injected = net.trouble.bad_datagrams != 0 ? injected_datagram_trouble : 0;
  if (way.chance.chance(way.settings.datagram_loss + injected)) {
    return way.from.tell("that datagram is lost");
  }
  const bool doubles = way.chance.chance(way.settings.datagram_doubling + injected);
  if (doubles) way.from.tell("that datagram is doubled");
  for (int copies = doubles ? 2 : 1; copies != 0; --copies) {
    ticks arrival = std::max(way.book(sent.bytes->size()), way.last_datagram);
    if (way.chance.chance(way.settings.datagram_reordering + injected)) {
      way.from.tell("that datagram is delayed");
      arrival += 1 + way.chance.up_to(std::min(way.latency + way.jitter, second) * 4 + millisecond);
    } else {
      way.last_datagram = arrival;
    }
    const auto land = [&way, sent, queued = net.time.now(), departure = way.busy_until] {
      const ticks cut = way.from.last_power_cut;
      if (cut < queued || cut >= departure) arrive(way, sent);
    };
    net.time.after(arrival - net.time.now(), urgency::under_way, land);
  }
}

std::vector<mail_socket*> mail_socket::receivers_of(station& here, const place& from,
                                                    const place& to) {
  std::vector<mail_socket*> found;
  const auto [first, end] = here.ports.equal_range({protocol::udp, to.port});
  for (auto entry = first; entry != end; ++entry) {
    auto& each = static_cast<mail_socket&>(*entry->second);
    const bool has_joined =
        std::find(each.groups_.begin(), each.groups_.end(), to.host) != each.groups_.end();
    if (each.covers(to.host) && (!each.peer_ || place::of(*each.peer_) == from) &&
        (has_joined || !to.host.is_multicast())) {
      found.push_back(&each);
    }
  }
  if (found.size() < 2 || is_group(to.host)) return found;
  // As Linux's lookup: a connected socket comes first, and then one that names the address.
  const auto rank = [](const mail_socket* each) {
    return std::pair(each->peer_.has_value(), !each->local_.host.is_any());
  };
  auto best = rank(found.front());
  for (const mail_socket* const each : found) best = std::max(best, rank(each));
  std::erase_if(found, [&](const mail_socket* each) { return rank(each) != best; });
  return {found[choice_for(from, found.size())]};
}

void mail_socket::arrive(wire& way, const letter& sent) {
  if (way.is_held()) return way.parked.push_back([&way, sent] { arrive(way, sent); });
  if (!way.carries()) return;
  const std::vector<mail_socket*> receivers = receivers_of(way.to, sent.from, sent.to);
  if (receivers.empty() && !is_group(sent.to.host)) {
    wire& back = way.to.net.wire_between(way.to, way.from);
    if (back.is_local()) return bounce(back, sent);
    timeline& time = way.to.net.time;
    time.after(back.book(0) - time.now(), urgency::under_way,
               [&back, sent] { bounce(back, sent); });
  }
  for (mail_socket* const each : receivers) {
    if (each->has_room()) {
      each->put(sent);
    } else {
      way.to.tell(
          words_for("has no room for", sent.bytes->size(), " from ", sent.from.to_address()));
    }
  }
}

// ICMP's "port unreachable", which only a connected socket hears.
void mail_socket::bounce(wire& way, const letter& refused) {
  if (!way.carries()) return;
  for (mail_socket* const each : receivers_of(way.to, refused.to, refused.from)) {
    if (!each->peer_) continue;
    each->error_ = ECONNREFUSED;
    each->wake();
  }
}

bool mail_socket::has_room() const noexcept {
  return inbox_bytes_ < static_cast<std::size_t>(number_option(SOL_SOCKET, SO_RCVBUF));
}

void mail_socket::put(const letter& arrived) {
  inbox_.push(arrived);
  inbox_bytes_ += arrived.bytes->size() + letter_overhead_bytes;
  wake();
}

outcome mail_socket::receive(datagram_run& into) {
  if (error_ != 0) return -std::exchange(error_, 0);
  if (inbox_.empty()) return -EAGAIN;
  const letter first = inbox_.pop();
  inbox_bytes_ -= first.bytes->size() + letter_overhead_bytes;
  into.size = into.stride =
      first.bytes->copy(reinterpret_cast<char*>(into.buffer.data()), into.buffer.size());
  into.truncated = into.size != first.bytes->size();
  if (family_ == AF_UNIX) {
    into.envelope = {first.unix_sender != nullptr ? *first.unix_sender : address(),
                     local_address()};
    here_.tell(words_for("reads", first.bytes->size(), " from ", into.envelope.sender),
               *first.bytes);
  } else {
    into.envelope = {first.from.to_address(), first.to.to_address(), is_group(first.to.host)};
    tell_datagram<false>(here_, first.from, *first.bytes);
  }
  return 0;
}

}  // namespace evloom::detail::simulated
