// Waiting in line for something that another task, or another thread, will provide.
#pragma once

#include <pthread.h>

#include "evloom/detail/link.hpp"
#include "evloom/lowlevel/operation.hpp"

namespace evloom::detail {

struct no_lock {
  static constexpr bool shared = false;
  struct guard {
    explicit guard(no_lock*) noexcept {}
  };
};

// <mutex> would add a fifth to the time that these headers take to compile.
class thread_lock {
 public:
  static constexpr bool shared = true;

  class guard {
   public:
    explicit guard(thread_lock* lock) noexcept : mutex_(&lock->mutex_) {
      pthread_mutex_lock(mutex_);
    }
    guard(const guard&) = delete;
    guard& operator=(const guard&) = delete;
    ~guard() { pthread_mutex_unlock(mutex_); }

   private:
    pthread_mutex_t* mutex_;
  };

  thread_lock() noexcept = default;
  thread_lock(const thread_lock&) = delete;
  thread_lock& operator=(const thread_lock&) = delete;
  ~thread_lock() { pthread_mutex_destroy(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

// wait_in and wake are called with the lock held.
template <class Lock>
class waiter : public lowlevel::operation<>, public link {
 public:
  void wake() noexcept {
    unlink();
    finish();
  }

 protected:
  explicit waiter(Lock* lock = nullptr) noexcept : lock_(lock) {}
  waiter(waiter&&) noexcept = default;
  ~waiter() = default;

  void wait_in(link& line) noexcept {
    if constexpr (Lock::shared) expect_other_thread();
    line.push_back(*this);
  }

 private:
  void cancel() noexcept final {
    const typename Lock::guard held(lock_);
    // Another thread has served it, and the news is on its way.
    if (Lock::shared && alone()) return;
    unlink();
    finish_cancelled();
  }

  Lock* lock_;
};

template <class Lock>
void wake_all(link& line) noexcept {
  while (!line.alone()) static_cast<waiter<Lock>*>(line.after())->wake();
}

}  // namespace evloom::detail
