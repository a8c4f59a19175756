// Measures the time that other processes, or a virtual machine's host, take from the load's core
// and the server's. Nothing that a server does can count as that.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <ctime>
#include <thread>
#include <vector>

#include "support.hpp"

namespace bench {

// A thread of the lowest priority spins on the server's core whenever the server does not run, as
// the load does on its own. So the CPU times of the three add up to twice the time that has passed,
// less what was taken.
class witness {
 public:
  witness(const std::vector<pid_t>& server, std::size_t server_core)
      : spinner_([this] {
          // Without the yield, a busy server would now and then wait for a whole time slice.
          while (!stopped_) sched_yield();
        }) {
    cpu_set_t core{};
    CPU_SET(server_core, &core);
    const sched_param none{};
    require(pthread_setschedparam(spinner_.native_handle(), SCHED_IDLE, &none) == 0 &&
                pthread_setaffinity_np(spinner_.native_handle(), sizeof core, &core) == 0 &&
                pthread_getcpuclockid(spinner_.native_handle(), &clocks_.emplace_back()) == 0,
            "cannot put a thread on the server's core");
    for (const pid_t process : server) {
      require(clock_getcpuclockid(process, &clocks_.emplace_back()) == 0, "the server has gone");
    }
    start_ = unaccounted();
  }
  witness(const witness&) = delete;
  witness& operator=(const witness&) = delete;
  ~witness() {
    stopped_ = true;
    spinner_.join();
  }

  // The server must be asleep: the clock of another process lags while that runs.
  double seconds_taken() const { return unaccounted() - start_; }

 private:
  double unaccounted() const {
    double used = 0;
    for (const clockid_t clock : clocks_) {
      timespec time{};
      checked(clock_gettime(clock, &time), "clock_gettime");
      used += static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
    }
    return 2 * real_time() - used;
  }

  std::atomic<bool> stopped_ = false;
  std::thread spinner_;
  std::vector<clockid_t> clocks_{CLOCK_THREAD_CPUTIME_ID};
  double start_ = 0;
};

}  // namespace bench
