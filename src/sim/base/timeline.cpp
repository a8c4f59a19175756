#include "sim/base/timeline.hpp"

#include <memory>

namespace evloom::detail::simulated {
namespace {

constexpr std::size_t heap_fan_out = 4;

}  // namespace

class timeline::one_off final : public appointment, public member_of<one_off> {
 public:
  explicit one_off(std::function<void()> action) noexcept : action_(std::move(action)) {}

 private:
  void on_due() override {
    const std::unique_ptr<one_off> self(this);
    unlink();
    action_();
  }

  std::function<void()> action_;
};

void timeline::set(appointment& each, ticks when, urgency kind) {
  each.withdraw();
  if (when >= never) return;
  heap_.emplace_back();
  each.line_ = this;
  each.urgency_ = kind;
  if (kind == urgency::under_way) ++under_way_;
  settle(heap_.size() - 1, {std::max(when, now_), next_order_++, &each});
}

void timeline::after(ticks delay, urgency kind, std::function<void()> action) {
  auto* const made = new one_off(std::move(action));
  one_offs_.add(*made);
  set(*made, now_ + delay, kind);
}

void timeline::advance_to(ticks when) {
  now_ = when;
  while (!heap_.empty() && heap_.front().when == when) {
    appointment& due = *heap_.front().what;
    remove(due);
    due.on_due();
  }
}

void timeline::clear() noexcept {
  while (!one_offs_.empty()) delete &one_offs_.pop();
  while (!heap_.empty()) remove(*heap_.back().what);
}

void timeline::remove(appointment& each) noexcept {
  each.line_ = nullptr;
  if (each.urgency_ == urgency::under_way) --under_way_;
  const entry last = heap_.back();
  heap_.pop_back();
  if (last.what != &each) settle(each.place_, last);
}

void timeline::put(std::size_t place, const entry& moved) noexcept {
  heap_[place] = moved;
  moved.what->place_ = static_cast<std::uint32_t>(place);
}

// Fills the hole at `place`.
void timeline::settle(std::size_t place, const entry& moved) noexcept {
  while (place != 0) {
    const std::size_t parent = (place - 1) / heap_fan_out;
    if (!moved.precedes(heap_[parent])) break;
    put(std::exchange(place, parent), heap_[parent]);
  }
  for (std::size_t first = 0; (first = place * heap_fan_out + 1) < heap_.size();) {
    std::size_t least = first;
    const std::size_t end = std::min(first + heap_fan_out, heap_.size());
    for (std::size_t child = first + 1; child != end; ++child) {
      if (heap_[child].precedes(heap_[least])) least = child;
    }
    if (!heap_[least].precedes(moved)) break;
    put(std::exchange(place, least), heap_[least]);
  }
  put(place, moved);
}

}  // namespace evloom::detail::simulated
