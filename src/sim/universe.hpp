// A whole simulation.
#pragma once

#include <deque>

#include "sim/explore/fault_plan.hpp"
#include "sim/host/machine.hpp"
#include "sim/host/scheduler.hpp"

namespace evloom::detail::simulated {

struct trial;

class universe {
 public:
  explicit universe(const sim::options& wanted);
  universe(const universe&) = delete;
  universe& operator=(const universe&) = delete;
  ~universe() = default;

  // Crashes every host. It must come before the destructor.
  void shut_down() noexcept;

  machine& add(const std::string& name, std::function<task<>()> main,
               const sim::host_options& wanted, bool is_client);
  void add_name(const std::string& name, std::vector<ip> addresses);

  void run();
  void run_for(duration span);
  void run_until_idle();

  const sim::options settings;
  const std::uint64_t seed;
  timeline time;
  history events;
  network net{time, events, settings, seed};
  scheduler turns;
  std::deque<machine> machines;

 private:
  // Until `done`, which is asked whenever no host is ready. False if the clock got to `end` first.
  template <class Done>
  bool run_until(ticks end, Done done);
  void begin_run();
  void end_run();
  void fail_past_limit();
  std::vector<ip> addresses_for(const sim::host_options& wanted);
  std::string describe() const;

  // Set while a seed is being explored.
  trial* const trial_;
  std::optional<fault_plan> faults_;
  std::uint32_t last_address_ = 0;
};

}  // namespace evloom::detail::simulated
