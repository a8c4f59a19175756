// A host: what outlives its crashes.
#pragma once

#include "evloom/sim/simulation.hpp"
#include "sim/disk/drive.hpp"
#include "sim/net/network.hpp"

namespace evloom::detail::simulated {

class incarnation;
class scheduler;

class machine {
 public:
  machine(scheduler& turns, network& net, std::string name, std::vector<ip> addresses,
          std::function<task<>()> main, const sim::host_options& settings, std::uint64_t seed);
  machine(const machine&) = delete;
  machine& operator=(const machine&) = delete;

  const std::string& name() const noexcept { return name_; }
  bool is_running() const noexcept { return current_ != nullptr; }
  bool is_paused() const noexcept;
  std::chrono::system_clock::time_point wall_now() const noexcept;
  std::string dump_tasks() const;

  void start();
  void crash();
  void pause();
  void resume();
  void signal(int number);
  void step_clock(ticks change);
  // Its function has ended, and so have the tasks that were spawned on its loop.
  void note_end(const char* how);

  scheduler& turns;
  drive disk;
  station kernel;
  dice task_order;
  dice program_random;
  bool is_spared;
  bool is_client = false;
  // How often it has been started.
  std::uint64_t starts = 0;

 private:
  void stop_tasks();

  std::string name_;
  std::function<task<>()> main_;
  incarnation* current_ = nullptr;
  ticks wall_offset_;
  double drift_;
};

}  // namespace evloom::detail::simulated
