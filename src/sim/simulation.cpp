// The public faces of a simulation and of a host.
#include "sim/host/incarnation.hpp"
#include "sim/universe.hpp"
#include "sim/validate.hpp"

namespace evloom::sim {

namespace inner = detail::simulated;

const std::string& host::name() const noexcept { return machine_->name(); }

address host::at(std::uint16_t port) const noexcept {
  return inner::place{machine_->kernel.addresses.front(), port}.to_address();
}

bool host::is_running() const noexcept { return machine_->is_running(); }
void host::pause() const { machine_->pause(); }
void host::resume() const { machine_->resume(); }
void host::crash() const { machine_->crash(); }
void host::restart() const { machine_->start(); }
void host::signal(int number) const { machine_->signal(number); }
std::string host::dump_tasks() const { return machine_->dump_tasks(); }

void host::step_clock(duration change) const {
  inner::validate_clock_change(change, "a step of the clock");
  machine_->step_clock(inner::to_ticks(change));
}

void host::set_disk(const disk_options& wanted) const {
  inner::validate(wanted);
  machine_->disk.settings = wanted;
}

void host::write_file(const std::string& path, std::string_view contents) const {
  machine_->disk.plant(path, contents).value(inner::printable(path));
}

result<std::string> host::read_file(const std::string& path) const {
  return machine_->disk.peek(path);
}

namespace {

// Calls change(wire) for the way there, and for the way back if it is asked to.
template <class Change>
void change_wires(inner::universe& all, inner::machine& from, inner::machine& to, bool both_ways,
                  const char* what, Change change) {
  inner::require(&from.kernel.net == &all.net && &to.kernel.net == &all.net, "a host",
                 "of another simulation was given");
  inner::require(&from != &to, "a link", "needs two different hosts");
  all.events.tell(inner::no_host, what + from.name() + (both_ways ? " and " : " to ") + to.name());
  change(all.net.wire_between(from.kernel, to.kernel));
  if (both_ways) change(all.net.wire_between(to.kernel, from.kernel));
}

auto setting(bool inner::wire::*flag, bool value) noexcept {
  return [flag, value](inner::wire& each) {
    each.*flag = value;
    each.note_change();
  };
}

}  // namespace

simulation::simulation(const options& settings)
    : state_(std::make_unique<inner::universe>(settings)) {}

// While the object is whole, since the destructors of the tasks' locals may use it.
simulation::~simulation() { state_->shut_down(); }

host simulation::add_host(const std::string& name, std::function<task<>()> main,
                          const host_options& settings) {
  return host(state_->add(name, std::move(main), settings, false));
}

host simulation::add_client(const std::string& name, std::function<task<>()> main,
                            const host_options& settings) {
  return host(state_->add(name, std::move(main), settings, true));
}

void simulation::add_name(const std::string& name, const std::vector<host>& hosts) {
  std::vector<inner::ip> all;
  for (const host& each : hosts) {
    const std::vector<inner::ip>& own = each.machine_->kernel.addresses;
    all.insert(all.end(), own.begin(), own.end());
  }
  state_->add_name(name, std::move(all));
}

void simulation::run() { state_->run(); }
void simulation::run_for(duration time) { state_->run_for(time); }
void simulation::run_until_idle() { state_->run_until_idle(); }

void simulation::partition(host one, host other) {
  change_wires(*state_, *one.machine_, *other.machine_, true, "a partition between ",
               setting(&inner::wire::cut, true));
}

void simulation::partition_one_way(host from, host to) {
  change_wires(*state_, *from.machine_, *to.machine_, false, "a partition from ",
               setting(&inner::wire::cut, true));
}

void simulation::isolate(host alone) {
  for (inner::machine& each : state_->machines) {
    if (&each != alone.machine_) partition(alone, host(each));
  }
}

void simulation::heal(host one, host other) {
  change_wires(*state_, *one.machine_, *other.machine_, true, "no more partition between ",
               setting(&inner::wire::cut, false));
}

void simulation::heal() {
  state_->events.tell(inner::no_host, "the network heals");
  state_->net.for_each_wire([](inner::wire& each) {
    each.cut = each.held = false;
    each.note_change();
  });
}

void simulation::hold(host one, host other) {
  change_wires(*state_, *one.machine_, *other.machine_, true, "packets are held between ",
               setting(&inner::wire::held, true));
}

void simulation::release(host one, host other) {
  change_wires(*state_, *one.machine_, *other.machine_, true, "packets are released between ",
               setting(&inner::wire::held, false));
}

void simulation::reset_connections(host one, host other) {
  change_wires(*state_, *one.machine_, *other.machine_, true, "connections are reset between ",
               [](inner::wire& each) { each.reset_connections(); });
}

void simulation::set_link(host from, host to, const link_options& wanted) {
  inner::validate(wanted);
  change_wires(*state_, *from.machine_, *to.machine_, false, "the link changes from ",
               [&](inner::wire& each) { each.configure(wanted); });
}

loop_clock::time_point simulation::now() const noexcept {
  return loop_clock::time_point(loop_clock::duration(state_->time.now()));
}

std::uint64_t simulation::seed() const noexcept { return state_->seed; }

std::string simulation::history() const {
  const std::uint64_t forgotten = state_->events.forgotten();
  return (forgotten != 0 ? "(after " + inner::count_of(forgotten, "earlier event") + ")\n" : "") +
         state_->events.latest(SIZE_MAX);
}

void simulation::write_trace(const std::string& path) const {
  inner::write_trace(state_->events, path);
}

}  // namespace evloom::sim
