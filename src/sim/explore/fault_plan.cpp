#include "sim/explore/fault_plan.hpp"

#include "sim/explore/trial.hpp"

namespace evloom::detail::simulated {
namespace {

constexpr std::uint64_t most_faults = 40;
constexpr std::uint64_t longest_sync_burst = 8;

std::string for_time(ticks length) { return " for " + describe_time(length) + " s"; }

std::string names_of(const std::vector<machine*>& hosts) {
  constexpr std::size_t most_named = 5;
  std::string text;
  for (std::size_t index = 0; index != std::min(hosts.size(), most_named); ++index) {
    text += (index == 0 ? "" : ", ") + hosts[index]->name();
  }
  if (hosts.size() <= most_named) return text;
  return text + " and " + std::to_string(hosts.size() - most_named) + " more";
}

}  // namespace

// A seed that has every kind of fault rarely lets a program get far, so each draws its own kinds,
// and its own scale of time.
fault_plan::fault_plan(trial& exploring, network& net, std::deque<machine>& machines)
    : trial_(exploring),
      net_(net),
      machines_(machines),
      end_(net.time.now() + to_ticks(exploring.settings.fault_time)) {
  const sim::fault_kinds& allowed = trial_.settings.faults;
  dice chance(trial_.wanted.seed, purpose::faults, std::uint64_t{trial_.faults_planned} << 32);
  if (chance.one_in(2) && allowed.short_transfers) plan(&fault_plan::short_transfers, 0, 0);

  const std::pair<bool, kind> all[] = {
      {allowed.crashes, &fault_plan::crash},
      {allowed.crashes, &fault_plan::crash_in_sync},
      {allowed.pauses, &fault_plan::pause},
      {allowed.partitions, &fault_plan::partition},
      {allowed.partitions, &fault_plan::partition},
      {allowed.partitions, &fault_plan::hold},
      {allowed.resets, &fault_plan::reset},
      {allowed.bad_links, &fault_plan::slow_network},
      {allowed.bad_links, &fault_plan::bad_datagrams},
      {allowed.clock_steps, &fault_plan::step_clock},
      {allowed.slow_disks, &fault_plan::slow_disk},
      {allowed.disk_errors, &fault_plan::break_disk},
  };
  std::vector<kind> possible;
  std::vector<kind> chosen;
  for (const auto& [is_allowed, each] : all) {
    if (is_allowed) possible.push_back(each);
    if (is_allowed && chance.one_in(2)) chosen.push_back(each);
  }
  const ticks whole = end_ - net.time.now();
  if (possible.empty() || whole == 0) return;
  if (chosen.empty()) chosen.push_back(chance.pick(possible));

  // A short scenario must meet faults too.
  const ticks span = chance.one_in(2) ? whole : chance.on_any_scale(whole, 12);
  std::vector<ticks> starts(1 + chance.below(most_faults));
  for (ticks& start : starts) start = chance.up_to(span - 1);
  std::sort(starts.begin(), starts.end());
  for (const ticks start : starts) {
    const ticks length = chance.on_any_scale(whole / 3, 10);
    plan(chance.pick(chosen), start, std::min(length, whole - start));
  }
}

void fault_plan::plan(kind what, ticks start, ticks length) {
  const unsigned number = ++trial_.faults_planned;
  if (trial_.wanted.faults && !trial_.wanted.faults->contains(number)) return;
  fault planned{number, dice(trial_.wanted.seed, purpose::faults, number), length};
  if (start == 0) return (this->*what)(planned);
  net_.time.after(start, urgency::waiting,
                  [this, what, planned]() mutable { (this->*what)(planned); });
}

void fault_plan::announce(const fault& begun, const std::string& text) const {
  net_.events.tell(no_host, "fault " + std::to_string(begun.number) + ": " + text);
  if (trial_.on_fault) {
    trial_.on_fault(begun.number, "at " + describe_time(net_.time.now()) + " s, " + text);
  }
}

void fault_plan::at_end_of(const fault& begun, std::function<void()> mend) const {
  net_.time.after(std::min(begun.length, end_ - net_.time.now()), urgency::waiting,
                  std::move(mend));
}

machine* fault_plan::victim(fault& begun) const {
  group all;
  for (machine& each : machines_) {
    if (!each.is_spared) all.push_back(&each);
  }
  return all.empty() ? nullptr : begun.choice.pick(all);
}

std::optional<std::pair<machine*, machine*>> fault_plan::two_hosts(fault& begun) const {
  const std::size_t count = machines_.size();
  if (count < 2) return std::nullopt;
  const std::size_t first = begun.choice.below(count);
  const std::size_t other = (first + 1 + begun.choice.below(count - 1)) % count;
  return std::pair(&machines_[first], &machines_[other]);
}

fault_plan::group fault_plan::victims_of_power_cut(fault& begun, machine& first) const {
  if (!begun.choice.one_in(3)) return {&first};
  group all;
  for (machine& each : machines_) {
    if (!each.is_spared) all.push_back(&each);
  }
  return all;
}

// A host that has ended, or that the scenario has crashed or restarted, is left as it is.
void fault_plan::cut_power(const fault& begun, const group& victims, const char* when) const {
  group running;
  std::copy_if(victims.begin(), victims.end(), std::back_inserter(running),
               std::mem_fn(&machine::is_running));
  if (running.empty()) return;
  announce(begun, "a crash of " + names_of(running) + when + ", down" +
                      for_time(std::min(begun.length, end_ - net_.time.now())));
  for (machine* const each : running) {
    each->crash();
    at_end_of(begun, [each, starts = each->starts] {
      if (each->starts == starts) each->start();
    });
  }
}

void fault_plan::crash(fault& begun) {
  if (machine* const first = victim(begun))
    cut_power(begun, victims_of_power_cut(begun, *first), "");
}

// Syncs come in bursts with long gaps between, so the next one is nearly always a burst's first.
void fault_plan::crash_in_sync(fault& begun) {
  machine* const first = victim(begun);
  if (first == nullptr) return;
  const std::uint64_t skipped = begun.choice.one_in(3) ? 0 : begun.choice.below(longest_sync_burst);
  crash_after_syncs(begun, *first, skipped);
}

void fault_plan::crash_after_syncs(fault begun, machine& first, std::uint64_t skipped) const {
  first.disk.trouble.on_next_sync = [this, begun, &first, skipped](ticks sync_time) mutable {
    if (skipped != 0) return crash_after_syncs(begun, first, skipped - 1);
    const group victims = victims_of_power_cut(begun, first);
    const ticks delay = begun.choice.up_to(sync_time - 1);
    if (net_.time.now() + delay >= end_) return;
    net_.time.after(delay, urgency::waiting,
                    [this, begun, victims] { cut_power(begun, victims, " during a sync"); });
  };
}

void fault_plan::pause(fault& begun) {
  machine* const host = victim(begun);
  if (host == nullptr || !host->is_running() || host->is_paused()) return;
  announce(begun, "a pause of " + host->name() + for_time(begun.length));
  host->pause();
  at_end_of(begun, [host, starts = host->starts] {
    if (host->starts == starts) host->resume();
  });
}

void fault_plan::disturb_wires(const fault& begun, const std::vector<wire*>& wires,
                               int wire::*count) const {
  const auto change = [wires, count](int by) {
    for (wire* const each : wires) {
      each->*count += by;
      each->note_change();
    }
  };
  change(1);
  at_end_of(begun, [change] { change(-1); });
}

void fault_plan::partition(fault& begun) {
  const auto ends = two_hosts(begun);
  if (!ends) return;
  enum shape : std::uint8_t { one_link, one_host, two_sides };
  const auto drawn = static_cast<shape>(begun.choice.below(3));
  group near{ends->first};
  group far{ends->second};
  for (machine& each : machines_) {
    if (drawn == one_link || &each == near[0] || &each == far[0]) continue;
    (drawn == two_sides && begun.choice.one_in(2) ? near : far).push_back(&each);
  }
  const bool is_one_way = begun.choice.one_in(3);
  if (begun.choice.one_in(2)) std::swap(near, far);
  std::vector<wire*> wires;
  for (machine* const from : near) {
    for (machine* const to : far) {
      wires.push_back(&net_.wire_between(from->kernel, to->kernel));
      if (!is_one_way) wires.push_back(&net_.wire_between(to->kernel, from->kernel));
    }
  }
  announce(begun, (is_one_way ? "a one-way partition from " : "a partition of ") + names_of(near) +
                      (is_one_way ? " to " : " from ") + names_of(far) + for_time(begun.length));
  disturb_wires(begun, wires, &wire::injected_cuts);
}

void fault_plan::hold(fault& begun) {
  const auto ends = two_hosts(begun);
  if (!ends) return;
  announce(begun, "packets from " + ends->first->name() + " to " + ends->second->name() +
                      " are held" + for_time(begun.length));
  disturb_wires(begun, {&net_.wire_between(ends->first->kernel, ends->second->kernel)},
                &wire::injected_holds);
}

void fault_plan::reset(fault& begun) {
  const auto ends = two_hosts(begun);
  if (!ends) return;
  const auto [one, other] = *ends;
  announce(begun, "connections between " + one->name() + " and " + other->name() + " are reset");
  net_.wire_between(one->kernel, other->kernel).reset_connections();
  net_.wire_between(other->kernel, one->kernel).reset_connections();
}

void fault_plan::slow_network(fault& begun) {
  const ticks jitter = begun.choice.on_any_scale(500 * millisecond, 7);
  announce(begun,
           "packets take up to " + describe_time(jitter) + " s longer" + for_time(begun.length));
  net_.trouble.jitter += jitter;
  at_end_of(begun, [this, jitter] { net_.trouble.jitter -= jitter; });
}

void fault_plan::bad_datagrams(fault& begun) {
  announce(begun, "datagrams are lost, doubled and reordered" + for_time(begun.length));
  ++net_.trouble.bad_datagrams;
  at_end_of(begun, [this] { --net_.trouble.bad_datagrams; });
}

void fault_plan::short_transfers(fault& begun) {
  const std::uint64_t odds = std::uint64_t{2} << begun.choice.below(6);
  announce(begun, "one in " + std::to_string(odds) + " reads and writes is short");
  net_.trouble.short_transfers = 1 / static_cast<double>(odds);
}

void fault_plan::step_clock(fault& begun) {
  machine* const host = victim(begun);
  if (host == nullptr) return;
  const ticks size = begun.choice.on_any_scale(3600 * second, 14);
  const ticks step = begun.choice.one_in(2) ? size : -size;
  announce(begun, "the wall clock of " + host->name() + " is off by " + describe_time(step) + " s" +
                      for_time(begun.length));
  host->step_clock(step);
  at_end_of(begun, [host, step] { host->step_clock(-step); });
}

void fault_plan::disturb_disk(fault& begun, int disk_trouble::*count, const char* what) const {
  machine* const host = victim(begun);
  if (host == nullptr) return;
  announce(begun, "the disk of " + host->name() + what + for_time(begun.length));
  ++(host->disk.trouble.*count);
  at_end_of(begun, [host, count] { --(host->disk.trouble.*count); });
}

void fault_plan::slow_disk(fault& begun) { disturb_disk(begun, &disk_trouble::slow, " is slow"); }

void fault_plan::break_disk(fault& begun) {
  if (begun.choice.one_in(2)) return disturb_disk(begun, &disk_trouble::full, " is full");
  disturb_disk(begun, &disk_trouble::failing, " gives errors");
}

}  // namespace evloom::detail::simulated
