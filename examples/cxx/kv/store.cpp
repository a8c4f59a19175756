#include "kv/store.hpp"

#include <evloom/loop.hpp>
#include <evloom/time.hpp>

namespace kv {

moment now() { return static_cast<moment>(ev_now(evloom::loop::current().native()) * 1000); }

const store::item* store::find(std::string_view key) {
  const auto* const found = items_.find(key);
  if (found == nullptr) return nullptr;
  const item& kept = found->value;
  return kept.expiry == never || kept.expiry >= now() ? &kept : nullptr;
}

void store::set(std::string_view key, std::string_view value, moment expiry) {
  auto& [kept_key, kept] = items_.find_or_add(key);
  kept.value = value;
  constexpr std::size_t spare_bytes = 32;
  if (kept.value.capacity() > 2 * value.size() + spare_bytes) kept.value.shrink_to_fit();
  if (kept.expiry == expiry) return;
  if (std::exchange(kept.expiry, never) != never) schedule_.erase(kept.in_schedule);
  if (expiry == never) return;
  kept.in_schedule = schedule_.emplace_hint(schedule_.end(), expiry, kept_key);
  kept.expiry = expiry;
  has_schedule_.set();
}

void store::erase(std::string_view key) {
  const auto* const found = items_.find(key);
  if (found == nullptr) return;
  if (found->value.expiry != never) schedule_.erase(found->value.in_schedule);
  items_.erase(*found);
}

evloom::task<> store::free_expired() {
  constexpr int keys_in_one_turn = 4096;
  for (;;) {
    if (schedule_.empty()) has_schedule_.reset();
    co_await has_schedule_.wait();
    co_await evloom::sleep_for(std::chrono::milliseconds(100));
    for (std::size_t freed = 1; !schedule_.empty() && schedule_.begin()->first < now(); ++freed) {
      erase(schedule_.begin()->second);
      if (freed % keys_in_one_turn == 0) co_await evloom::yield();
    }
  }
}

}  // namespace kv
