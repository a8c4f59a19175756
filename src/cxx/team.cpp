// on_threads: a loop on each of several threads.
#include <mutex>
#include <thread>

#include "evloom/compose.hpp"
#include "evloom/sync.hpp"
#include "evloom/threads.hpp"
#include "runtime/driver.hpp"
#include "runtime/parts.hpp"

namespace evloom::detail {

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
    if (remaining == 0) owner.runs_on->post_return(owner);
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
  if (driver* const simulation = loop_parts::of(*this).driven_by) {
    const std::error_code refusal = simulation->refuse("a thread with a loop (on_threads)");
    add_failure(std::make_exception_ptr(std::system_error(refusal, "evloom: on_threads")));
    return phase::failed;
  }
  team_ = new (std::nothrow) team;
  if (team_ == nullptr) {
    add_failure(std::make_exception_ptr(std::bad_alloc()));
    return phase::failed;
  }
  team_->options = loop_parts::of(*this).options;
  team_->remaining = count_;
  runs_on->expect_return(awaited::work);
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
  runs_on->settle_return(awaited::work);
  end_as(failure ? phase::failed : all_finished ? phase::done : phase::cancelled);
}

std::string team_operation::label() const { return "on_threads " + std::to_string(count_); }

}  // namespace evloom::detail
