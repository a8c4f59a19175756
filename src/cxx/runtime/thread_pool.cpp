#include "runtime/thread_pool.hpp"

#include <csignal>
#include <memory>

namespace evloom::detail {
namespace {

// Threads that are started while it lives take no signals, which are the program's business.
class signals_blocked {
 public:
  signals_blocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    // A blocked fault would end the process without its crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP}) {
      sigdelset(&all, fault);
    }
    pthread_sigmask(SIG_BLOCK, &all, &earlier_);
  }
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;
  ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

 private:
  sigset_t earlier_{};
};

}  // namespace

thread_pool::~thread_pool() {
  {
    const std::lock_guard held(mutex_);
    keeps_threads_ = false;
  }
  changed_.notify_all();
  for (std::thread& thread : kept_threads_) thread.join();
}

// Never destroyed, because its threads may outlive main. A forked child makes its own: one of the
// parent's threads may have held the lock.
thread_pool& thread_pool::for_process(std::atomic<thread_pool*>& shared) {
  constexpr std::size_t most_threads = 16;
  thread_pool* known = shared;
  if (known != nullptr && !known->is_inherited()) return *known;
  std::unique_ptr<thread_pool> made(new thread_pool(most_threads, false));
  return shared.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

thread_pool& thread_pool::for_lookups() {
  static constinit std::atomic<thread_pool*> shared = nullptr;
  return for_process(shared);
}

thread_pool& thread_pool::for_closing() {
  static constinit std::atomic<thread_pool*> shared = nullptr;
  return for_process(shared);
}

void thread_pool::add_thread() {
  const signals_blocked quiet;
  if (keeps_threads_) {
    kept_threads_.emplace_back([this] { serve(); });
  } else {
    std::thread([this] { serve(); }).detach();
  }
  ++thread_count_;
}

void thread_pool::submit(job& added) {
  {
    const std::lock_guard held(mutex_);
    try {
      if (unfinished_ >= thread_count_ && thread_count_ < most_threads_) add_thread();
    } catch (...) {
      if (thread_count_ == 0) throw;
    }
    ++unfinished_;
    jobs_.push_back(added);
  }
  changed_.notify_one();
}

bool thread_pool::withdraw(job& queued) noexcept {
  const std::lock_guard held(mutex_);
  if (queued.alone()) return false;
  queued.unlink();
  --unfinished_;
  return true;
}

bool thread_pool::is_idle() noexcept {
  const std::lock_guard held(mutex_);
  return unfinished_ == 0;
}

void thread_pool::serve() noexcept {
  std::unique_lock held(mutex_);
  for (;;) {
    changed_.wait(held, [this] { return !keeps_threads_ || !jobs_.alone(); });
    if (jobs_.alone()) break;
    auto& taken = *static_cast<job*>(jobs_.after());
    taken.unlink();
    held.unlock();
    taken.work();
    // Before handing back, or the job that follows it would seem to need one more thread.
    held.lock();
    --unfinished_;
    held.unlock();
    taken.hand_back();
    held.lock();
  }
  --thread_count_;
}

}  // namespace evloom::detail
