// The faults of one seed. Each has a number and dice of its own, so any can be left out without
// changing the others. Each mends itself within the fault time.
#pragma once

#include <deque>

#include "sim/host/machine.hpp"

namespace evloom::detail::simulated {

struct trial;

class fault_plan {
 public:
  fault_plan(trial& exploring, network& net, std::deque<machine>& machines);

 private:
  struct fault {
    unsigned number;
    dice choice;
    // From its start until it is mended.
    ticks length;
  };
  using kind = void (fault_plan::*)(fault&);
  using group = std::vector<machine*>;

  void plan(kind what, ticks start, ticks length);
  void announce(const fault& begun, const std::string& text) const;
  void at_end_of(const fault& begun, std::function<void()> mend) const;
  // Null if there is none.
  machine* victim(fault& begun) const;
  // Two different hosts, if there are.
  std::optional<std::pair<machine*, machine*>> two_hosts(fault& begun) const;
  group victims_of_power_cut(fault& begun, machine& first) const;
  void cut_power(const fault& begun, const group& victims, const char* when) const;
  void crash_after_syncs(fault begun, machine& first, std::uint64_t skipped) const;
  void disturb_wires(const fault& begun, const std::vector<wire*>& wires, int wire::*count) const;
  void disturb_disk(fault& begun, int disk_trouble::*count, const char* what) const;

  void crash(fault& begun);
  void crash_in_sync(fault& begun);
  void pause(fault& begun);
  void partition(fault& begun);
  void hold(fault& begun);
  void reset(fault& begun);
  void slow_network(fault& begun);
  void bad_datagrams(fault& begun);
  void short_transfers(fault& begun);
  void step_clock(fault& begun);
  void slow_disk(fault& begun);
  void break_disk(fault& begun);

  trial& trial_;
  network& net_;
  std::deque<machine>& machines_;
  ticks end_;
};

}  // namespace evloom::detail::simulated
