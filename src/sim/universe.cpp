#include "sim/universe.hpp"

#include "sim/explore/trial.hpp"
#include "sim/host/incarnation.hpp"
#include "sim/validate.hpp"
#include "task/memory.hpp"

namespace evloom::detail::simulated {
namespace {

constexpr std::size_t events_in_report = 30;
constexpr std::size_t hosts_in_report = 20;

sim::options validated(const sim::options& settings) {
  validate(settings);
  return settings;
}

std::uint64_t choose_seed(const sim::options& settings) {
  require(!settings.seed || trial::current == nullptr, "a simulation in a scenario",
          "must have no seed of its own");
  if (settings.seed) return *settings.seed;
  if (trial::current != nullptr) return trial::current->wanted.seed;
  return replay_from_environment().value_or(replay{1}).seed;
}

bool is_host_name(std::string_view name) noexcept {
  constexpr std::size_t longest_name = 253;
  return name.size() <= longest_name &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == name.npos &&
         name.find_first_not_of("0123456789.") != name.npos && name != "localhost";
}

std::string indented(std::string_view lines) {
  std::string text;
  while (!lines.empty()) {
    const std::size_t size = std::min(lines.find('\n'), lines.size() - 1) + 1;
    text.append("  ").append(lines.substr(0, size));
    lines.remove_prefix(size);
  }
  return text;
}

}  // namespace

universe::universe(const sim::options& wanted)
    : settings(validated(wanted)),
      seed(choose_seed(wanted)),
      events(time, trial::current != nullptr && trial::current->keeps_all_events
                       ? SIZE_MAX
                       : settings.history_limit),
      turns(time, dice(seed, purpose::tasks, no_host), [this] { return describe(); }),
      trial_(trial::current) {
  if (incarnation::current() != nullptr) {
    throw std::logic_error("evloom::sim: a host cannot make a simulation of its own");
  }
  if (trial_ == nullptr) return;
  ++trial_->simulations;
  events.set_listener(trial_->on_event);
}

void universe::shut_down() noexcept {
  if (trial_ != nullptr && trial_->on_end) {
    const std::optional<mishap>& first = turns.first_mishap();
    trial_->on_end(events, first ? first->circumstances : describe());
  }
  events.set_listener(nullptr);
  turns.guard->owner = std::this_thread::get_id();
  // A destructor may restart a host.
  while (std::any_of(machines.begin(), machines.end(), std::mem_fn(&machine::is_running))) {
    for (std::size_t index = 0; index != machines.size(); ++index) machines[index].crash();
  }
  time.clear();
}

std::vector<ip> universe::addresses_for(const sim::host_options& wanted) {
  constexpr std::uint32_t first_network = 10U << 24;
  std::vector<ip> all;
  for (const std::string& written : wanted.addresses) {
    const std::string text = network::canonical(written);
    const bool needs_brackets = text.find(':') != text.npos && !text.starts_with('[');
    const result<address> parsed =
        address::parse((needs_brackets ? '[' + text + ']' : text) + ":0");
    const std::string subject = "the address \"" + printable(written) + '"';
    require(parsed && parsed->family() != AF_UNIX, subject, "is not an IP address without a port");
    const ip each = place::of(*parsed).host;
    require(!each.is_any() && !each.is_loopback() && !each.is_multicast() && !each.is_broadcast(),
            subject, "cannot belong to one host");
    require(net.station_at(each) == nullptr, subject, "is taken");
    all.push_back(each);
  }
  while (all.empty()) {
    const ip next = ip::four(first_network + ++last_address_);
    if (net.station_at(next) == nullptr) all.push_back(next);
  }
  return all;
}

void universe::add_name(const std::string& name, std::vector<ip> addresses) {
  const std::string known = network::canonical(name);
  require(
      is_host_name(known), "the name \"" + printable(name) + '"',
      "must be up to 253 letters, digits, '-', '_' and '.', and neither a number nor localhost");
  net.names[known] = std::move(addresses);
}

machine& universe::add(const std::string& name, std::function<task<>()> main,
                       const sim::host_options& wanted, bool is_client) {
  validate(wanted);
  require(main != nullptr, "a host's function", "must not be empty");
  require(!net.names.contains(network::canonical(name)), "the name \"" + printable(name) + '"',
          "is taken");
  std::vector<ip> addresses = addresses_for(wanted);
  add_name(name, addresses);
  machine& added = machines.emplace_back(turns, net, printable(name), std::move(addresses),
                                         std::move(main), wanted, seed);
  added.is_client = is_client;
  added.is_spared |= is_client;
  added.start();
  return added;
}

std::string universe::describe() const {
  std::string text = "the last events:\n" + events.latest(events_in_report);
  std::size_t shown = 0;
  for (const machine& each : machines) {
    if (shown++ == hosts_in_report) {
      return text + "and " + count_of(machines.size() - hosts_in_report, "more host") + '\n';
    }
    text += each.name();
    if (!each.is_running()) {
      text += each.kernel.is_on ? " has ended\n" : " is down\n";
    } else {
      const std::string tasks = each.dump_tasks();
      text += each.is_paused() ? " is paused" : " is running";
      text += tasks.empty() ? ", with no task left\n" : ":\n" + indented(tasks);
    }
  }
  return text;
}

void universe::begin_run() {
  if (turns.is_in_turn() || incarnation::current() != nullptr) {
    throw std::logic_error("evloom::sim: a host's task cannot run a simulation");
  }
  turns.guard->owner = std::this_thread::get_id();
  if (trial_ == nullptr || faults_) return;
  trial_->has_run = true;
  faults_.emplace(*trial_, net, machines);
}

void universe::end_run() {
  if (turns.guard->was_crossed)
    turns.fail("another thread ended an operation, and threads cannot be simulated");
  const std::optional<mishap>& first = turns.first_mishap();
  if (!first) return;
  const std::string number = std::to_string(seed);
  throw sim::failure(first->reason + "\nseed " + number +
                         (settings.seed ? "\n" : "; EVLOOM_SEED=" + number + " replays it\n") +
                         first->circumstances,
                     seed, first->cause);
}

template <class Done>
bool universe::run_until(ticks end, Done done) {
  const caching_memory reuse;
  while (!turns.first_mishap()) {
    if (turns.run_one_turn()) continue;
    if (done()) return true;
    if (time.next() > end || time.next() == never) return false;
    time.advance_to(time.next());
  }
  return true;
}

void universe::fail_past_limit() {
  turns.fail("the time limit of " + describe_time(to_ticks(settings.time_limit)) +
             " virtual seconds has passed");
}

void universe::run() {
  begin_run();
  if (std::none_of(machines.begin(), machines.end(), std::mem_fn(&machine::is_client))) {
    throw std::logic_error("evloom::sim: run waits for the clients, and none has been added");
  }
  const ticks end = time.now() + to_ticks(settings.time_limit);
  if (!run_until(end, [this] { return turns.running_clients == 0; })) {
    if (time.next() != never) fail_past_limit();
    turns.fail(turns.expects_other_threads()
                   ? "deadlock: nothing can wake the clients, and other threads cannot be simulated"
                   : "deadlock: nothing can wake the clients");
  }
  end_run();
}

void universe::run_for(duration span) {
  require(span >= duration::zero(), "the time to run for", "must not be negative");
  const ticks end = time.now() + to_ticks(span);
  require(end < never, "virtual time", "ends after 63 years");
  begin_run();
  if (!run_until(end, [] { return false; })) time.advance_to(end);
  end_run();
}

void universe::run_until_idle() {
  begin_run();
  const ticks end = time.now() + to_ticks(settings.time_limit);
  const auto is_idle = [this] { return !time.has_work_under_way() && time.next() > time.now(); };
  if (!run_until(end, is_idle)) fail_past_limit();
  end_run();
}

}  // namespace evloom::detail::simulated
