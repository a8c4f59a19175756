#include "evloom/threads.hpp"

#include <sched.h>

#include "evloom/compose.hpp"
#include "evloom/sync.hpp"
#include "scheduler.hpp"
#include "thread_pool.hpp"

namespace evloom {
namespace detail {

signals_blocked::signals_blocked() noexcept {
  sigset_t all;
  sigfillset(&all);
  // A blocked fault would end the process without its crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &earlier_);
}

signals_blocked::~signals_blocked() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

thread_pool::~thread_pool() {
  {
    const std::lock_guard held(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void thread_pool::submit(operation& job) {
  {
    const std::lock_guard held(mutex_);
    if (unfinished_ >= threads_.size() && threads_.size() < most_threads_) {
      try {
        const signals_blocked quiet;
        threads_.emplace_back([this] { work(); });
      } catch (...) {
        if (threads_.empty()) throw;
      }
    }
    job.expect_return();
    ++job.host->real_work;
    ++unfinished_;
    jobs_.push(job);
  }
  changed_.notify_one();
}

bool thread_pool::withdraw(operation& job) noexcept {
  const std::lock_guard held(mutex_);
  if (!jobs_.remove(job)) return false;
  --unfinished_;
  --job.host->real_work;
  job.forget_return();
  return true;
}

void thread_pool::work() noexcept {
  for (;;) {
    std::unique_lock held(mutex_);
    changed_.wait(held, [this] { return closing_ || !jobs_.empty(); });
    operation* const job = jobs_.pop();
    if (job == nullptr) return;
    held.unlock();
    job->on_work();
    // Before the return, or the job that follows it would seem to need one more thread.
    held.lock();
    --unfinished_;
    held.unlock();
    job->post_return();
  }
}

phase pool_operation::on_start() noexcept {
  try {
    host->pool().submit(*this);
    return phase::running;
  } catch (...) {
    add_failure(std::current_exception());
    return phase::failed;
  }
}

bool pool_operation::on_cancel() noexcept {
  if (host->pool().withdraw(*this)) finish(phase::cancelled);
  return false;
}

void pool_operation::on_work() noexcept {
  try {
    work();
  } catch (...) {
    add_failure(std::current_exception());
  }
}

void pool_operation::on_return() noexcept {
  --host->real_work;
  finish(failure ? phase::failed : phase::done);
}

std::string pool_operation::label() const { return "in_thread"; }

struct team_operation::team {
  void run_member(team_operation& owner, std::size_t index) noexcept {
    std::exception_ptr failure;
    bool finished = false;
    try {
      loop own(options);
      finished = std::get<1>(own.run(any_of(stop.wait(), owner.run_member(index)))).has_value();
    } catch (...) {
      failure = std::current_exception();
    }
    leave(owner, 1, finished, std::move(failure));
  }

  void leave(team_operation& owner, std::size_t members, bool finished,
             std::exception_ptr failure) noexcept {
    const std::lock_guard held(mutex);
    all_finished &= finished;
    if (failure) {
      owner.add_failure(std::move(failure));
      stop.set();
    }
    remaining -= members;
    if (remaining == 0) owner.post_return();
  }

  loop_options options;
  shared_event stop;
  std::vector<std::thread> threads;
  std::mutex mutex;
  std::size_t remaining = 0;
  bool all_finished = true;
};

phase team_operation::on_start() noexcept {
  if (count_ == 0) return phase::done;
  team_ = new (std::nothrow) team;
  if (team_ == nullptr) {
    add_failure(std::make_exception_ptr(std::bad_alloc()));
    return phase::failed;
  }
  team_->options = host->options();
  team_->remaining = count_;
  expect_return();
  ++host->real_work;
  try {
    for (std::size_t index = 0; index < count_; ++index) {
      team_->threads.emplace_back([this, index] { team_->run_member(*this, index); });
    }
  } catch (...) {
    team_->leave(*this, count_ - team_->threads.size(), false, std::current_exception());
  }
  return phase::running;
}

bool team_operation::on_cancel() noexcept {
  team_->stop.set();
  return false;
}

void team_operation::on_return() noexcept {
  for (std::thread& thread : team_->threads) thread.join();
  const bool all_finished = team_->all_finished;
  delete std::exchange(team_, nullptr);
  --host->real_work;
  finish(failure ? phase::failed : all_finished ? phase::done : phase::cancelled);
}

std::string team_operation::label() const { return "on_threads " + std::to_string(count_); }

}  // namespace detail

std::size_t core_count() noexcept {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  // The machine has more cores than a cpu_set_t can name.
  return std::max(std::thread::hardware_concurrency(), 1U);
}

}  // namespace evloom
