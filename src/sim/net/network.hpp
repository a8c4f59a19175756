// The hosts as the network sees them, and the wires between them.
#pragma once

#include <map>
#include <optional>

#include "evloom/sim/options.hpp"
#include "sim/base/dice.hpp"
#include "sim/base/history.hpp"
#include "sim/net/ip.hpp"

namespace evloom::detail::simulated {

class conversation;
class drive;
class network;
class socket;
class stream_end;

enum class protocol : std::uint8_t { tcp, udp };

// One host's kernel.
struct station {
  bool has(const ip& wanted) const noexcept;
  // The address that its packets for `peer` come from, if there is a route.
  std::optional<ip> source_for(const ip& peer) const noexcept;
  // 0 if none is free.
  std::uint16_t free_port(protocol kind) noexcept;
  void tell(std::string text, const_buffer payload = {}) const;
  // Whatever is closed from now on, nobody hears of it.
  void power_off() noexcept;

  network& net;
  drive& disk;
  std::uint32_t number;
  std::vector<ip> addresses;
  dice chance;
  bool is_on = true;
  ticks last_power_cut = -1;
  std::multimap<std::pair<protocol, std::uint16_t>, socket*> ports{};
  // By the abstract name, or by the inode of the socket's file.
  std::map<std::string, socket*> unix_names{};
  roster<stream_end, station> ends{};
  std::uint16_t last_port = 0;
};

// One direction between two stations, or from one to itself.
struct wire {
  bool is_local() const noexcept { return &from == &to; }
  bool is_held() const noexcept { return held || injected_holds != 0; }
  bool carries() const noexcept { return !cut && injected_cuts == 0 && to.is_on; }

  void configure(const sim::link_options& wanted) noexcept;
  // When a packet that is sent now would arrive.
  ticks book(std::size_t bytes) noexcept;
  // Call it after changing the four members that say whether it is cut or held.
  void note_change();
  // Those ends that send over it.
  void reset_connections() const;

  station& from;
  station& to;
  dice chance;
  sim::link_options settings{};
  ticks latency = 0;
  ticks jitter = 0;
  ticks busy_until = 0;
  ticks last_datagram = 0;
  bool cut = false;
  bool held = false;
  // Exploring counts its own, so that it and the scenario do not undo each other.
  int injected_cuts = 0;
  int injected_holds = 0;
  // What to do once it is no longer held.
  std::vector<std::function<void()>> parked{};
};

// What exploring does to the whole network.
struct network_trouble {
  ticks jitter = 0;
  // Counts the faults in force.
  int bad_datagrams = 0;
  double short_transfers = 0;
};

class network {
 public:
  network(timeline& clock, history& log, const sim::options& wanted, std::uint64_t seed) noexcept
      : time(clock), events(log), settings(wanted), seed_(seed) {}
  network(const network&) = delete;
  network& operator=(const network&) = delete;
  ~network();

  void attach(station& added);
  station* station_at(const ip& wanted) const noexcept;
  const std::vector<station*>& stations() const noexcept { return stations_; }
  wire& wire_between(station& from, station& to);

  template <class Visit>
  void for_each_wire(Visit visit) {
    for (auto& [ends, each] : wires_) visit(each);
  }

  // Names are kept in lower case, without a final dot.
  static std::string canonical(std::string_view name);
  std::map<std::string, std::vector<ip>> names;

  timeline& time;
  history& events;
  const sim::options& settings;
  network_trouble trouble;
  std::uint64_t connections_made = 0;
  roster<conversation> conversations;

 private:
  std::uint64_t seed_;
  std::vector<station*> stations_;
  std::map<ip, station*> by_address_;
  std::map<std::uint64_t, wire> wires_;
};

}  // namespace evloom::detail::simulated
