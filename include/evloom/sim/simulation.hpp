// Hosts, and the world that they run in. All of it belongs to one thread. Except for the run
// functions, everything here may be called both between runs and from any host's tasks.
#pragma once

#include <functional>
#include <memory>

#include "evloom/address.hpp"
#include "evloom/sim/options.hpp"
#include "evloom/task.hpp"

namespace evloom {
namespace detail::simulated {
class machine;
class universe;
}  // namespace detail::simulated

namespace sim {

// what() is a whole report: the reason, the seed, the last events and each host's tasks.
class EVLOOM_API failure : public std::runtime_error {
 public:
  failure(const std::string& report, std::uint64_t seed, std::exception_ptr cause = {});
  ~failure() override;

  std::uint64_t seed() const noexcept { return seed_; }
  // What a task threw, if that was the reason and it happened in this process.
  const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  std::uint64_t seed_;
  std::exception_ptr cause_;
};

// Refers to one host, for as long as its simulation lives.
class EVLOOM_API host {
 public:
  explicit host(detail::simulated::machine& state) noexcept : machine_(&state) {}
  bool operator==(const host&) const noexcept = default;

  const std::string& name() const noexcept;
  // Its first address, with that port.
  address at(std::uint16_t port) const noexcept;
  // Its function has been started, and has not ended, crashed or been killed. It may be paused.
  bool is_running() const noexcept;

  // Its tasks stand still, as under SIGSTOP. Its clock and its kernel go on.
  void pause() const;
  void resume() const;
  // A power cut. Nothing more is sent or written, and what was not synced may be lost or torn.
  // Its tasks are destroyed: with_cleanup does not run, and destructors reach nothing outside.
  void crash() const;
  // Starts its function afresh, after a crash if it is still running.
  void restart() const;
  // For its signal_watchers and wait_signal. Without any, most signals kill its tasks: its
  // sockets are then closed in order, and its files keep all that was written.
  void signal(int number) const;

  // Moves its wall clock, forwards or back.
  void step_clock(duration change) const;

  void set_disk(const disk_options& wanted) const;
  // These two take no time. write_file also makes the directories, and all of it is durable.
  void write_file(const std::string& path, std::string_view contents) const;
  result<std::string> read_file(const std::string& path) const;

  // As loop::dump_tasks, with like tasks folded.
  std::string dump_tasks() const;

 private:
  friend class simulation;

  detail::simulated::machine* machine_;
};

// Its destructor crashes every host, so declare it after whatever their tasks refer to.
class EVLOOM_API simulation {
 public:
  explicit simulation(const options& settings = {});
  simulation(const simulation&) = delete;
  simulation& operator=(const simulation&) = delete;
  ~simulation();

  // The host runs a copy of `main`, from the next moment of a run. Its name resolves to its
  // addresses, in any letter case. An exception that leaves `main` fails the simulation.
  host add_host(const std::string& name, std::function<task<>()> main,
                const host_options& settings = {});
  // A host that `run` waits for, and that exploring spares.
  host add_client(const std::string& name, std::function<task<>()> main,
                  const host_options& settings = {});
  // Makes a name, new or known, resolve to the addresses of these hosts, or to none.
  void add_name(const std::string& name, const std::vector<host>& hosts);

  // These three throw `failure` if a task throws, a check fails or something cannot be simulated.
  // After that the simulation can only be looked at.

  // Until each client has ended or been crashed. It is a failure if nothing could ever end them.
  void run();
  void run_for(duration time);
  // Until no task is ready, and no packet, disk operation or in_thread is under way.
  void run_until_idle();

  // Packets are lost: TCP sends them again for about 15 minutes, and then gives up.
  void partition(host one, host other);
  void partition_one_way(host from, host to);
  // Partitions it from every other host that there is now.
  void isolate(host alone);
  void heal(host one, host other);
  // Ends every partition and every hold.
  void heal();
  // Packets wait, in both directions, and all arrive after `release`.
  void hold(host one, host other);
  void release(host one, host other);
  // Both ends of each TCP connection between them see a reset.
  void reset_connections(host one, host other);
  void set_link(host from, host to, const link_options& wanted);

  // It starts at 0, and is what loop_clock gives on every host.
  loop_clock::time_point now() const noexcept;
  std::uint64_t seed() const noexcept;
  // The latest events, one on each line. The text is for people, and for comparing two runs.
  std::string history() const;
  // The same events, as JSON that Perfetto opens. Throws std::system_error.
  void write_trace(const std::string& path) const;

 private:
  std::unique_ptr<detail::simulated::universe> state_;
};

}  // namespace sim
}  // namespace evloom
