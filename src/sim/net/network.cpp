#include "sim/net/network.hpp"

#include "sim/net/conversation.hpp"

namespace evloom::detail::simulated {

bool station::has(const ip& wanted) const noexcept {
  return wanted.is_loopback() ||
         std::find(addresses.begin(), addresses.end(), wanted) != addresses.end();
}

std::optional<ip> station::source_for(const ip& peer) const noexcept {
  if (peer.is_loopback()) return ip::loopback(peer.is_four());
  if (has(peer)) return peer;
  for (const ip& each : addresses) {
    if (each.is_four() == peer.is_four()) return each;
  }
  return std::nullopt;
}

std::uint16_t station::free_port(protocol kind) noexcept {
  // Linux's ip_local_port_range.
  constexpr unsigned first = 32768;
  constexpr unsigned count = 28232;
  if (last_port == 0) last_port = static_cast<std::uint16_t>(first + chance.below(count));
  for (unsigned tries = 0; tries != count; ++tries) {
    last_port = static_cast<std::uint16_t>(first + (last_port - first + 1) % count);
    if (!ports.contains({kind, last_port})) return last_port;
  }
  return 0;
}

void station::tell(std::string text, const_buffer payload) const {
  net.events.tell(number, std::move(text), payload);
}

void station::power_off() noexcept {
  is_on = false;
  last_power_cut = net.time.now();
  while (!ends.empty()) ends.pop().lose_power();
}

void wire::configure(const sim::link_options& wanted) noexcept {
  settings = wanted;
  latency = to_ticks(wanted.latency);
  jitter = to_ticks(wanted.jitter);
}

ticks wire::book(std::size_t bytes) noexcept {
  busy_until = std::max(busy_until, from.net.time.now());
  if (settings.bytes_per_second > 0) {
    const duration sending(static_cast<double>(bytes) / settings.bytes_per_second);
    busy_until = std::min(busy_until + to_ticks(sending), never);
  }
  return std::min(busy_until + latency + chance.up_to(jitter + from.net.trouble.jitter), never);
}

void wire::note_change() {
  if (!carries()) {
    for (const station* const each : {&from, &to}) {
      each->ends.for_each([](stream_end& end) { end.watch_peer(); });
    }
  }
  if (is_held()) return;
  for (std::function<void()>& each : std::exchange(parked, {})) {
    from.net.time.after(0, urgency::under_way, std::move(each));
  }
}

void wire::reset_connections() const {
  from.ends.for_each([this](stream_end& end) {
    if (&end.peer().home() == &to) end.suffer_reset();
  });
}

network::~network() {
  while (!conversations.empty()) {
    const std::shared_ptr<conversation> each = conversations.pop().weak_from_this().lock();
    for (stream_end& end : each->ends) end.drop_packets();
  }
}

void network::attach(station& added) {
  stations_.push_back(&added);
  for (const ip& each : added.addresses) by_address_.emplace(each, &added);
}

station* network::station_at(const ip& wanted) const noexcept {
  const auto found = by_address_.find(wanted);
  return found != by_address_.end() ? found->second : nullptr;
}

wire& network::wire_between(station& from, station& to) {
  const std::uint64_t key = std::uint64_t{from.number} << 32 | to.number;
  if (const auto found = wires_.find(key); found != wires_.end()) return found->second;
  wire& made = wires_.emplace(key, wire{from, to, dice(seed_, purpose::wire, key)}).first->second;
  made.configure(settings.link);
  return made;
}

std::string network::canonical(std::string_view name) {
  constexpr std::string_view spaces = " \t\r\n";
  name.remove_prefix(std::min(name.find_first_not_of(spaces), name.size()));
  std::string lowered(name.substr(0, name.find_last_not_of(spaces) + 1));
  if (lowered.ends_with('.')) lowered.pop_back();
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

}  // namespace evloom::detail::simulated
