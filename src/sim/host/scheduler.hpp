// Gives the hosts their turns, and keeps the first thing that goes wrong.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "sim/base/dice.hpp"
#include "sim/base/timeline.hpp"

namespace evloom::detail::simulated {

class incarnation;

struct mishap {
  std::string reason;
  // The last events and the tasks, as they were then.
  std::string circumstances;
  std::exception_ptr cause;
};

// Another thread may use this at any time, even after the simulation has ended.
struct thread_guard {
  std::atomic<std::thread::id> owner{std::this_thread::get_id()};
  std::atomic<bool> was_crossed{false};
};

class scheduler {
 public:
  scheduler(timeline& clock, dice order, std::function<std::string()> describe);
  ~scheduler();

  incarnation& adopt(std::unique_ptr<incarnation> born);
  void enqueue(incarnation& ready) noexcept;
  void note_death(incarnation& dead) noexcept { dying_.push_back(&dead); }
  // Lets the tasks of crashed hosts unwind. Inside a turn, that waits until the turn is over.
  void bury_the_dead();

  // False if no host is ready.
  bool run_one_turn();
  bool is_in_turn() const noexcept { return in_turn_; }

  void fail(std::string reason, std::exception_ptr cause = {}) noexcept;
  const std::optional<mishap>& first_mishap() const noexcept { return mishap_; }
  // Whether some task waits for what only another thread might bring.
  bool expects_other_threads() const noexcept;

  timeline& time;
  const std::shared_ptr<thread_guard> guard = std::make_shared<thread_guard>();
  std::size_t running_clients = 0;

 private:
  void give_turn(incarnation& chosen);

  dice order_;
  std::function<std::string()> describe_;
  roster<incarnation> all_;
  std::vector<incarnation*> ready_;
  std::list<incarnation*> dying_;
  bool in_turn_ = false;
  std::optional<mishap> mishap_;
};

}  // namespace evloom::detail::simulated
