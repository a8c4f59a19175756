#include "sim/host/machine.hpp"

#include <csignal>

#include "sim/host/incarnation.hpp"
#include "sim/host/scheduler.hpp"

namespace evloom::detail::simulated {

machine::machine(scheduler& all, network& net, std::string name, std::vector<ip> addresses,
                 std::function<task<>()> main, const sim::host_options& settings,
                 std::uint64_t seed)
    : turns(all),
      disk(net.events, static_cast<std::uint32_t>(net.stations().size()),
           dice(seed, purpose::disk, net.stations().size()), [this] { return wall_now(); }),
      kernel{net, disk, net.events.add_host(name), std::move(addresses),
             dice(seed, purpose::sockets, net.stations().size())},
      task_order(seed, purpose::tasks, kernel.number),
      program_random(seed, purpose::program, kernel.number),
      is_spared(settings.spared),
      name_(std::move(name)),
      main_(std::move(main)),
      wall_offset_(to_ticks(settings.clock_skew)),
      drift_(settings.clock_drift) {
  disk.settings = settings.disk.value_or(net.settings.disk);
  net.attach(kernel);
}

bool machine::is_paused() const noexcept { return is_running() && current_->is_paused; }

std::chrono::system_clock::time_point machine::wall_now() const noexcept {
  const ticks now = kernel.net.time.now();
  const std::chrono::nanoseconds since_start(now + wall_offset_ +
                                             std::llround(static_cast<double>(now) * drift_));
  return kernel.net.settings.wall_start +
         std::chrono::floor<std::chrono::system_clock::duration>(since_start);
}

std::string machine::dump_tasks() const { return is_running() ? current_->dump() : std::string(); }

void machine::start() {
  // A destructor that the crash runs may start it too.
  while (is_running()) crash();
  current_ = &turns.adopt(std::make_unique<incarnation>(*this, main_));
  kernel.is_on = true;
  kernel.tell(starts++ == 0 ? "starts" : "restarts");
  if (is_client) ++turns.running_clients;
}

void machine::stop_tasks() {
  if (!is_running()) return;
  if (is_client) --turns.running_clients;
  std::exchange(current_, nullptr)->cut_off();
}

void machine::note_end(const char* how) {
  kernel.tell(how);
  stop_tasks();
}

void machine::crash() {
  if (!kernel.is_on) return;
  kernel.tell("crashes");
  kernel.power_off();
  stop_tasks();
  disk.crash();
  turns.bury_the_dead();
}

void machine::pause() {
  if (is_running() && !std::exchange(current_->is_paused, true)) kernel.tell("is paused");
}

void machine::resume() {
  if (!is_running() || !std::exchange(current_->is_paused, false)) return;
  kernel.tell("resumes");
  current_->request_turn();
}

void machine::signal(int number) {
  if (number <= 0 || number >= NSIG) {
    throw std::invalid_argument("evloom: there is no signal " + std::to_string(number));
  }
  if (!is_running()) return;
  kernel.tell("gets signal " + std::to_string(number));
  if (number == SIGCONT) resume();
  if (current_->catch_signal(number)) return;
  switch (number) {
    case SIGCHLD:
    case SIGCONT:
    case SIGURG:
    case SIGWINCH: return;
    case SIGSTOP:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU: return pause();
    default: note_end("is killed"); turns.bury_the_dead();
  }
}

void machine::step_clock(ticks change) {
  wall_offset_ = std::clamp(wall_offset_ + change, -never, never);
  kernel.tell("its wall clock steps by " + describe_time(change) + " s");
  // For its periodic watchers.
  if (is_running()) current_->request_turn();
}

}  // namespace evloom::detail::simulated
