#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "evloom/detail/job.hpp"
#include "runtime/forks.hpp"

namespace evloom::detail {

// Runs jobs in order, on threads that it starts on demand and that take no signals.
class thread_pool {
 public:
  // Its threads stay until it is destroyed.
  explicit thread_pool(std::size_t most_threads) : thread_pool(most_threads, true) {}
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;
  ~thread_pool();

  // The process's pools for what no loop ever waits for as it ends, and what must not hold up a
  // loop's own pool. They are apart so that a silent name server cannot keep files open.
  static thread_pool& for_lookups();
  static thread_pool& for_closing();

  // Throws only if there is no thread and none can be started.
  void submit(job& added);
  // False if a thread has taken the job.
  bool withdraw(job& queued) noexcept;
  // Nothing is queued or being worked on.
  bool is_idle() noexcept;
  // In a forked child the threads are gone, so the pool can be neither used nor destroyed.
  bool is_inherited() const noexcept { return made_.is_inherited(); }

 private:
  thread_pool(std::size_t most_threads, bool keeps_threads)
      : most_threads_(most_threads), keeps_threads_(keeps_threads) {}

  static thread_pool& for_process(std::atomic<thread_pool*>& shared);
  void add_thread();
  void serve() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  link jobs_;
  // Queued, or being worked on.
  std::size_t unfinished_ = 0;
  std::size_t thread_count_ = 0;
  std::size_t most_threads_;
  bool keeps_threads_;
  std::vector<std::thread> kept_threads_;
  fork_mark made_;
};

}  // namespace evloom::detail
