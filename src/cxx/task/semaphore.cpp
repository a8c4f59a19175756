#include "evloom/sync.hpp"
#include "task/memory.hpp"
#include "task/watch.hpp"

namespace evloom {

semaphore::permit::permit(semaphore& source, const detail::operation* taker) noexcept
    : source_(&source) {
  if (!detail::observer_is_loaded()) return;
  record_ = detail::record_permit(source.records_, taker);
  note_place();
}

void semaphore::permit::move_record() const noexcept {
  record_->place.store(this, std::memory_order_relaxed);
}

void semaphore::permit::give_back() noexcept {
  delete std::exchange(record_, nullptr);
  std::exchange(source_, nullptr)->take_back();
}

void semaphore::acquire_operation::start() noexcept {
  if (source_->available_ == 0) return wait_in(source_->waiters_);
  --source_->available_;
  granted = permit(*source_, this);
  finish();
}

std::string semaphore::acquire_operation::describe() const { return "semaphore.acquire"; }

void semaphore::acquire_operation::add_facts(detail::operation_facts& facts) const noexcept {
  facts.permits = &source_->records_;
}

std::optional<semaphore::permit> semaphore::try_acquire() noexcept {
  if (available_ == 0) return std::nullopt;
  --available_;
  return permit(*this, nullptr);
}

void semaphore::take_back() noexcept {
  if (waiters_.alone()) {
    ++available_;
    return;
  }
  auto* first = static_cast<acquire_operation*>(waiters_.after());
  first->granted = permit(*this, first);
  first->wake();
}

}  // namespace evloom
