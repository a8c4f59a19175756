// A trial in a process of its own. So a seed sees nothing of the seeds before it, and one that
// crashes or never ends still has a name.
#pragma once

#include <sys/types.h>

#include <deque>
#include <list>
#include <map>

#include "sim/explore/trial.hpp"

namespace evloom::detail::simulated {

struct verdict {
  replay wanted;
  // Unless it passed.
  std::optional<std::string> reason{};
  // Those that took effect.
  std::map<unsigned, std::string> faults{};
  // Only from a detailed trial.
  std::string circumstances{};
  // The end of what the process printed.
  std::string output{};
};

class worker {
 public:
  // Throws std::system_error.
  worker(const std::function<void()>& scenario, const sim::explore_options& settings, replay wanted,
         bool is_detailed);
  worker(const worker&) = delete;
  worker& operator=(const worker&) = delete;
  ~worker();

  // Waits until one of them has ended, and removes it.
  static verdict next_of(std::list<worker>& running);

 private:
  enum channel : std::uint8_t { records, printed };

  void read_from(channel which);
  void take_records();
  bool has_ended() const noexcept { return pipes_[records] < 0 && pipes_[printed] < 0; }
  verdict conclude();
  int reap() noexcept;

  pid_t process_ = -1;
  std::array<int, 2> pipes_{-1, -1};
  std::chrono::steady_clock::time_point deadline_;
  std::string unread_;
  std::deque<std::string> last_events_;
  verdict verdict_;
  bool has_passed_ = false;
};

}  // namespace evloom::detail::simulated
