#include "core/watchers/async.hpp"

#include <algorithm>

#include "core/kernel/wakeup.hpp"

namespace evloom::core {
namespace {

template <class Word, class Found>
void for_each_bit(Word bits, Found found) {
  for (; bits; bits &= bits - 1) found(static_cast<uint32_t>(__builtin_ctzll(bits)));
}

bool reserve_async_slot(async_state& state, uint32_t slot) {
  if (!state.slots.extend(size_t{1} + slot) || !state.roster.reserve_more() ||
      !state.batch.reserve(state.roster.capacity() + 2)) {
    return false;
  }
  if (slot == 0) return true;
  if (!state.bitmap.load()) state.bitmap = sys::create<async_bitmap>();
  return state.bitmap.load() && state.bitmap.load()->reserve(slot);
}

// Slots are in roster order until watchers are stopped.
[[gnu::cold, gnu::noinline]] void sort_positions(sys::array<uint32_t>& positions) {
  std::make_heap(positions.begin(), positions.end());
  std::sort_heap(positions.begin(), positions.end());
}

[[gnu::noinline]] void send_through_bitmap(loop& owner, uint32_t slot) {
  // There is none while only slot 0 exists, and that is always looked at.
  async_bitmap* bitmap = owner.asyncs ? owner.asyncs->bitmap.load() : nullptr;
  if (bitmap) bitmap->set(slot);
  owner.wake.raise(wake_word::async_bitmap);
}

}  // namespace

async_bitmap::~async_bitmap() {
  for (std::atomic<block*>& each : blocks_) sys::destroy(each.load());
}

bool async_bitmap::reserve(uint32_t slot) {
  std::atomic<block*>& place = blocks_[slot % size / block_bits];
  if (!place.load()) place = sys::create<block>();
  return place.load() != nullptr;
}

void async_bitmap::set(uint32_t slot) {
  const uint32_t block_index = slot % size / block_bits;
  const uint32_t leaf_index = slot % block_bits / word_bits;
  block* owner = blocks_[block_index].load();
  if (!owner) return;
  const auto set_bit = [](std::atomic<word>& bits, uint32_t index) {
    if (!(bits.load() >> index & 1)) bits.fetch_or(word{1} << index);
  };
  set_bit(owner->leaves[leaf_index], slot % word_bits);
  set_bit(owner->summary, leaf_index);
  set_bit(summary_, block_index);
}

template <class Found>
void async_bitmap::take(Found found) {
  for_each_bit(summary_.exchange(0), [&](uint32_t block_index) {
    block& each = *blocks_[block_index].load();
    for_each_bit(each.summary.exchange(0), [&](uint32_t leaf_index) {
      for_each_bit(each.leaves[leaf_index].exchange(0), [&](uint32_t bit) {
        found(block_index * block_bits + leaf_index * word_bits + bit);
      });
    });
  });
}

namespace {

// A bit may be left over from an earlier owner of the slot, so `sent` decides.
ev_async* claim(async_state& state, uint32_t slot) {
  ev_async* watcher = slot < state.slots.size() ? state.slots[slot].watcher : nullptr;
  return watcher && __atomic_exchange_n(&watcher->sent, 0, __ATOMIC_SEQ_CST) ? watcher : nullptr;
}

void collect_several(loop& owner, async_state& state, uint32_t named) {
  sys::array<uint32_t>& batch = state.batch;
  batch.clear();
  const auto consider = [&](uint32_t slot) __attribute__((noinline)) {
    if (claim(state, slot)) batch.push_reserved(state.slots[slot].position);
  };
  consider(named);
  consider(0);
  if (async_bitmap* bitmap = state.bitmap.load()) {
    bitmap->take([&](uint32_t slot) {
      for (; slot < state.slots.size(); slot += async_bitmap::size) consider(slot);
    });
  }
  if (!std::is_sorted(batch.begin(), batch.end())) sort_positions(batch);
  while (!batch.empty())
    owner.pending.push(base(state.slots[state.roster[batch.pop()]].watcher), EV_ASYNC, kind::async);
}

}  // namespace

void start(loop& owner, ev_async* watcher) {
  if (watcher->active) return;
  if (const int error = open_wake_fd(owner)) {
    return fail(owner, base(watcher), kind::async,
                error == ENOMEM ? cause::no_memory : cause::no_wake_up, error);
  }
  if (!owner.asyncs) owner.asyncs = sys::create<async_state>();
  async_state* state = owner.asyncs;
  // With no free slot, the taken ones are the first.
  const uint32_t slot = !state              ? 0
                        : state->first_free ? state->first_free - 1
                                            : state->roster.size();
  if (!state || !reserve_async_slot(*state, slot))
    return fail(owner, base(watcher), kind::async, cause::no_memory, ENOMEM);
  if (state->first_free) state->first_free = state->slots[slot].position;
  state->slots[slot] = {watcher, state->roster.size()};
  state->roster.push_reserved(slot);
  admit(owner, base(watcher));
  // In this order, a send that survives the clearing also finds the slot.
  __atomic_store_n(&watcher->active, static_cast<int>(slot) + 1, __ATOMIC_SEQ_CST);
  __atomic_store_n(&watcher->sent, 0, __ATOMIC_SEQ_CST);
}

void stop(loop& owner, ev_async* watcher) {
  owner.pending.withdraw(base(watcher));
  if (!watcher->active) return;
  const uint32_t slot = static_cast<uint32_t>(watcher->active) - 1;
  __atomic_store_n(&watcher->active, 0, __ATOMIC_SEQ_CST);
  async_state* state = owner.asyncs;
  if (!state || slot >= state->slots.size() || state->slots[slot].watcher != watcher) return;
  const uint32_t position = state->slots[slot].position;
  state->roster[position] = state->roster.back();
  state->slots[state->roster.pop()].position = position;
  state->slots[slot] = {nullptr, state->first_free};
  state->first_free = slot + 1;
  --owner.references;
}

void send(loop& owner, ev_async* watcher) {
  // Once `sent` is set, the callback may run and free an active watcher.
  int active = __atomic_load_n(&watcher->active, __ATOMIC_ACQUIRE);
  // An exchange, so that the callback sees what every coalesced sender wrote before sending.
  __atomic_exchange_n(&watcher->sent, 1, __ATOMIC_SEQ_CST);
  if (!active) active = __atomic_load_n(&watcher->active, __ATOMIC_SEQ_CST);
  const auto number = static_cast<uint32_t>(active);
  if (number - 1 >= sys::array_storage::max_size) return owner.wake.raise(wake_word::async_bitmap);
  if (!owner.wake.name_async(number)) send_through_bitmap(owner, number - 1);
}

void collect_asyncs(loop& owner, uint32_t reasons) {
  if (!owner.asyncs) return;
  async_state& state = *owner.asyncs;
  // With none named, this is a slot that does not exist.
  const uint32_t named = (reasons >> wake_word::async_shift) - 1;
  if (reasons & wake_word::async_bitmap) [[unlikely]]
    return collect_several(owner, state, named);
  if (ev_async* watcher = claim(state, named))
    owner.pending.push(base(watcher), EV_ASYNC, kind::async);
}

void verify_asyncs(const async_state& state) {
  for (uint32_t position = 0; position < state.roster.size(); ++position) {
    const uint32_t slot = state.roster[position];
    const ev_async* watcher = state.slots[slot].watcher;
    require(watcher && state.slots[slot].position == position &&
                static_cast<uint32_t>(watcher->active) == slot + 1,
            "a started ev_async is active");
  }
}

}  // namespace evloom::core
