#pragma once

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

#include "operation_queue.hpp"

namespace evloom::detail {

// Threads that are started while it lives take no signals, which are the program's business.
class signals_blocked {
 public:
  signals_blocked() noexcept;
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;
  ~signals_blocked();

 private:
  sigset_t earlier_{};
};

// Calls each job's on_work on a thread of its own, and then its on_return on the loop.
class thread_pool {
 public:
  explicit thread_pool(std::size_t most_threads) noexcept : most_threads_(most_threads) {}
  thread_pool(const thread_pool&) = delete;
  thread_pool& operator=(const thread_pool&) = delete;
  ~thread_pool();

  // Throws only if there is no thread and none can be started. on_return lowers real_work again.
  void submit(operation& job);
  // False if a thread has taken the job.
  bool withdraw(operation& job) noexcept;
  // In a forked child the threads are gone, so the pool can be neither used nor destroyed.
  bool is_inherited() const noexcept { return process_ != ::getpid(); }

 private:
  void work() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  operation_queue jobs_;
  // Queued, or being worked on.
  std::size_t unfinished_ = 0;
  bool closing_ = false;
  std::size_t most_threads_;
  std::vector<std::thread> threads_;
  pid_t process_ = ::getpid();
};

}  // namespace evloom::detail
