// One run of a host's function, from its start to its end or its crash: a loop, and its driver.
#pragma once

#include "runtime/driver.hpp"
#include "runtime/runner.hpp"
#include "runtime/timers.hpp"
#include "sim/host/host_engine.hpp"
#include "sim/host/native_side.hpp"
#include "sim/host/task_queue.hpp"

namespace evloom::detail::simulated {

class incarnation final : public loop_parts, public member_of<incarnation>, private driver {
 public:
  incarnation(machine& host, std::function<task<>()> main);
  incarnation(const incarnation&) = delete;
  incarnation& operator=(const incarnation&) = delete;
  ~incarnation() = default;

  // Null outside a host's turn.
  static incarnation* current() noexcept;
  machine& host() const noexcept { return *host_; }
  host_world& its_world() const noexcept { return *world_; }
  bool is_cut_off() const noexcept { return is_cut_off_; }
  std::string dump() const { return runs_.dump(/*fold=*/true); }

  void request_turn() noexcept;
  void take_turn() noexcept;
  bool has_ready_tasks() const noexcept { return tasks_.has_ready(); }
  bool expects_other_threads() const noexcept { return tasks_.expected_returns() != 0; }
  // False if nothing watches it.
  bool catch_signal(int number) noexcept;

  // Closes its descriptors, keeps it from the outside for good, and cancels its tasks.
  void cut_off() noexcept;
  bool is_finished() const noexcept { return is_cut_off_ && !runs_.has_spawned(); }
  void wind_up() noexcept;
  void outlive_simulation() noexcept;

  std::error_code refuse(std::string_view what) noexcept override;

  bool is_paused = false;
  bool is_queued = false;
  std::shared_ptr<void> tls_state;

 private:
  class alarm;
  class main_task;

  loop_clock::time_point now() const noexcept override;
  std::chrono::system_clock::time_point wall_now() const noexcept override;
  void start(timer& each, double deadline, void*& slot) noexcept override;
  void stop(void*& slot) noexcept override;
  void note_native_use() noexcept override;
  bool take_over(ev_watcher& watcher, int type) noexcept override;
  void let_go(ev_watcher& watcher) noexcept override { native_.forget_signal(watcher); }

  int run_tasks() noexcept;
  void begin() noexcept;
  void expire_timers() noexcept;
  void run_watchers() noexcept;
  void release_residents(bool in_order) noexcept;
  void look_for_the_end() noexcept;
  void report(const std::exception_ptr& thrown) noexcept;
  void charge_for(int steps) noexcept;
  void wake_up() { request_turn(); }

  // Null once the simulation is gone.
  machine* host_;
  bool has_begun_ = false;
  bool main_has_ended_ = false;
  bool is_cut_off_ = false;
  bool shuffles_;
  // Since it last had to wait for something.
  std::uint64_t busy_steps_ = 0;
  ticks busy_until_ = 0;
  roster<alarm> due_;
  native_side native_;
  loop handle_ = make_handle();
  task_queue tasks_;
  timers timers_{*this};
  std::shared_ptr<host_world> world_;
  host_engine engine_;
  runner runs_{*this};
  reminder<incarnation, &incarnation::wake_up> after_busy_spell_{*this};
  reminder<incarnation, &incarnation::wake_up> for_watchers_{*this};
  std::function<task<>()> main_;
};

}  // namespace evloom::detail::simulated
