#include "evloom/sync.hpp"

namespace evloom {

void semaphore::acquire_operation::start() noexcept {
  if (source_->available_ == 0) return wait_in(source_->waiters_);
  --source_->available_;
  granted = permit(*source_);
  finish();
}

std::string semaphore::acquire_operation::describe() const { return "semaphore.acquire"; }

std::optional<semaphore::permit> semaphore::try_acquire() noexcept {
  if (available_ == 0) return std::nullopt;
  --available_;
  return permit(*this);
}

void semaphore::take_back() noexcept {
  if (waiters_.alone()) {
    ++available_;
    return;
  }
  auto* first = static_cast<acquire_operation*>(waiters_.after());
  first->granted = permit(*this);
  first->wake();
}

}  // namespace evloom
