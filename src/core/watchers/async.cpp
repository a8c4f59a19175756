#include "core/watchers/async.hpp"

#include <algorithm>

#include "core/base/shared_bitmap.hpp"

namespace evloom::core {
namespace {

class async_watchers final : public extension {
 public:
  static constexpr kind type = kind::async;

  explicit async_watchers(loop& owner) : extension(owner) { owner.wake.set_tag_reader(read_tags); }

  // False for want of memory.
  bool add(ev_async* watcher) {
    // With no free slot, the taken ones are the first.
    const uint32_t slot = first_free_ ? first_free_ - 1 : order_.size();
    if (!reserve(slot)) return false;
    if (first_free_) first_free_ = slots_[slot].position;
    slots_[slot] = {watcher, order_.size()};
    order_.push_reserved(slot);
    owner_.ledger.admit(base(watcher));
    // In this order, a send that survives the clearing also finds the slot.
    __atomic_store_n(&watcher->active, static_cast<int>(slot) + 1, __ATOMIC_SEQ_CST);
    __atomic_store_n(&watcher->sent, 0, __ATOMIC_SEQ_CST);
    return true;
  }

  void remove(const ev_async* watcher, uint32_t slot) {
    if (watcher_in(slot) != watcher) return;
    const uint32_t position = slots_[slot].position;
    order_[position] = order_.back();
    slots_[order_.pop()].position = position;
    slots_[slot] = {nullptr, first_free_};
    first_free_ = slot + 1;
    owner_.ledger.retire();
  }

  // For any thread. There is no bitmap while only slot 0 exists, and that is always looked at.
  void mark(uint32_t slot) {
    if (shared_bitmap* bitmap = bitmap_.load()) bitmap->set(slot);
  }

 private:
  struct slot_entry {
    // Null while the slot is free.
    ev_async* watcher;
    // Its place in order_, or the next free slot plus 1.
    uint32_t position;
  };

  // The tagged slot and slot 0 can each be met twice while collecting.
  static constexpr uint32_t most_repeats = 2;

  bool reserve(uint32_t slot) {
    if (!slots_.extend(size_t{1} + slot) || !order_.reserve_more() ||
        !batch_.reserve(order_.capacity() + most_repeats)) {
      return false;
    }
    if (slot == 0) return true;
    if (!bitmap_.load()) bitmap_ = sys::create<shared_bitmap>();
    return bitmap_.load() && bitmap_.load()->reserve(slot);
  }

  ev_async* watcher_in(uint32_t slot) const {
    return slot < slots_.size() ? slots_[slot].watcher : nullptr;
  }

  // A tag or a bit may be left over from an earlier owner of the slot, so `sent` decides.
  ev_async* claim(uint32_t slot) const {
    ev_async* watcher = watcher_in(slot);
    return watcher && __atomic_exchange_n(&watcher->sent, 0, __ATOMIC_SEQ_CST) ? watcher : nullptr;
  }

  static void read_tags(loop& owner, uint32_t reasons) {
    async_watchers& self = *owner.extensions.find<async_watchers>();
    // With no tag, this is a slot that does not exist.
    const uint32_t tagged = (reasons >> wake_word::tag_shift) - 1;
    if (reasons & wake_word::more_tags) [[unlikely]]
      return self.queue_several(tagged);
    if (ev_async* watcher = self.claim(tagged)) owner.pending.push(base(watcher), EV_ASYNC, type);
  }

  [[gnu::noinline]] void queue_several(uint32_t tagged) {
    batch_.clear();
    const auto consider = [this](uint32_t slot) {
      if (claim(slot)) batch_.push_reserved(slots_[slot].position);
    };
    consider(tagged);
    consider(0);
    if (shared_bitmap* bitmap = bitmap_.load()) {
      bitmap->take([&](uint32_t slot) {
        for (; slot < slots_.size(); slot += shared_bitmap::size) consider(slot);
      });
    }
    // Slots are in order until watchers are stopped.
    if (!std::is_sorted(batch_.begin(), batch_.end())) {
      std::make_heap(batch_.begin(), batch_.end());
      std::sort_heap(batch_.begin(), batch_.end());
    }
    while (!batch_.empty())
      owner_.pending.push(base(slots_[order_[batch_.pop()]].watcher), EV_ASYNC, type);
  }

  void destroy() override {
    owner_.wake.set_tag_reader(nullptr);
    sys::destroy(bitmap_.load());
    sys::destroy(this);
  }

  void visit(const visitor& each) override {
    for (const uint32_t slot : order_) each(type, slots_[slot].watcher);
  }

  void verify() override {
    for (uint32_t position = 0; position < order_.size(); ++position) {
      const uint32_t slot = order_[position];
      const ev_async* watcher = slots_[slot].watcher;
      require(watcher && slots_[slot].position == position &&
                  static_cast<uint32_t>(watcher->active) == slot + 1,
              "a started ev_async is active");
    }
  }

  sys::array<slot_entry> slots_;
  uint32_t first_free_ = 0;
  // The taken slots in libev's order, which is the order of the callbacks.
  sys::array<uint32_t> order_;
  // Always has room for every watcher, so that collecting cannot fail.
  sys::array<uint32_t> batch_;
  std::atomic<shared_bitmap*> bitmap_{nullptr};
};

[[gnu::noinline]] void send_through_bitmap(loop& owner, uint32_t slot) {
  if (auto* asyncs = owner.extensions.find<async_watchers>()) asyncs->mark(slot);
  owner.wake.word().raise(wake_word::more_tags);
}

}  // namespace

void start(loop& owner, ev_async* watcher) {
  if (watcher->active) return;
  if (const int error = owner.wake.open(owner))
    return owner.ledger.fail(base(watcher), kind::async, cause::no_wake_up, error);
  auto* asyncs = owner.extensions.obtain<async_watchers>(owner);
  if (!asyncs || !asyncs->add(watcher))
    owner.ledger.fail(base(watcher), kind::async, cause::no_memory, ENOMEM);
}

void stop(loop& owner, ev_async* watcher) {
  owner.pending.withdraw(base(watcher));
  if (!watcher->active) return;
  const uint32_t slot = static_cast<uint32_t>(watcher->active) - 1;
  __atomic_store_n(&watcher->active, 0, __ATOMIC_SEQ_CST);
  if (auto* asyncs = owner.extensions.find<async_watchers>()) asyncs->remove(watcher, slot);
}

void send(loop& owner, ev_async* watcher) {
  // Once `sent` is set, the callback may run and free an active watcher.
  int active = __atomic_load_n(&watcher->active, __ATOMIC_ACQUIRE);
  // An exchange, so that the callback sees what every coalesced sender wrote before sending.
  __atomic_exchange_n(&watcher->sent, 1, __ATOMIC_SEQ_CST);
  if (!active) active = __atomic_load_n(&watcher->active, __ATOMIC_SEQ_CST);
  const auto tag = static_cast<uint32_t>(active);
  wake_word& word = owner.wake.word();
  if (tag - 1 >= sys::array_storage::max_size) return word.raise(wake_word::more_tags);
  if (!word.post_tag(tag)) send_through_bitmap(owner, tag - 1);
}

}  // namespace evloom::core
