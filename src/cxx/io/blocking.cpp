// in_thread.
#include "evloom/threads.hpp"
#include "world/seam.hpp"

namespace evloom {
namespace detail {

void pool_operation::start() {
  expect_other_threads_work();
  loop_parts::of(*this).io->submit(static_cast<job&>(*this));
}

void pool_operation::cancel() noexcept {
  if (loop_parts::of(*this).io->withdraw(static_cast<job&>(*this))) finish_cancelled();
}

void pool_operation::work() noexcept {
  try {
    call();
  } catch (...) {
    failure = std::current_exception();
  }
}

void pool_operation::hand_back() noexcept {
  if (failure) return fail(std::move(failure));
  finish();
}

std::string pool_operation::describe() const { return "in_thread"; }

}  // namespace detail

std::size_t core_count() noexcept { return detail::current_world().core_count(); }

}  // namespace evloom
