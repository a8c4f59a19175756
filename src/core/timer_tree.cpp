#include "core/timer_tree.hpp"

#include <limits>

#include "core/line_of_eight.hpp"
#include "core/random.hpp"

namespace evloom::core {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr size_t line_bytes = 64;
// Sizes in bytes fit a 32-bit machine's long.
constexpr uint32_t max_slots = sizeof(void*) > 4 ? 1U << 27 : 1U << 25;

constexpr uint32_t lines_for(uint32_t entries) { return (entries + 7) / 8; }

double* align_to_line(void* block) {
  const size_t gap = -reinterpret_cast<uintptr_t>(block) % line_bytes;
  return reinterpret_cast<double*>(static_cast<char*>(block) + gap);
}

// The largest double below a finite `value`.
double just_below(double value) {
  if (value == 0) return -std::numeric_limits<double>::denorm_min();
  return std::bit_cast<double>(std::bit_cast<int64_t>(value) + (value > 0 ? -1 : 1));
}

}  // namespace

timer_tree::~timer_tree() {
  sys::release(owners_);
  sys::release(leaf_block_);
  sys::release(bound_block_);
}

bool timer_tree::grow() {
  if (capacity_ >= max_slots) return false;
  // Growing by half keeps the slack, and so the memory per timer, small.
  uint32_t capacity = capacity_ < 64 ? 2 * capacity_ : lines_for(capacity_ + capacity_ / 2) * 8;
  capacity = capacity < 8 ? 8 : capacity > max_slots ? max_slots : capacity;

  void* owners = sys::reallocate(owners_, capacity * sizeof(owner));
  if (!owners) return false;
  owners_ = static_cast<owner*>(owners);

  size_t bound_lines = 1;
  for (uint32_t entries = capacity / 8; entries > 1; entries = lines_for(entries))
    bound_lines += lines_for(entries);
  void* bounds = sys::allocate((bound_lines + 1) * line_bytes);
  const size_t old_gap =
      reinterpret_cast<uintptr_t>(levels_[0]) - reinterpret_cast<uintptr_t>(leaf_block_);
  void* leaves =
      bounds ? sys::reallocate(leaf_block_, capacity * sizeof(double) + line_bytes) : nullptr;
  if (!leaves) {
    sys::release(bounds);
    return false;
  }
  sys::prefer_huge_pages(owners, capacity * sizeof(owner));
  sys::prefer_huge_pages(leaves, capacity * sizeof(double));
  sys::release(bound_block_);
  bound_block_ = bounds;
  leaf_block_ = leaves;
  levels_[0] = align_to_line(leaves);
  const void* moved_to = static_cast<char*>(leaves) + old_gap;
  if (moved_to != levels_[0]) memmove(levels_[0], moved_to, capacity_ * sizeof(double));
  for (uint32_t slot = capacity_; slot < capacity; ++slot) levels_[0][slot] = infinity;
  capacity_ = capacity;

  double* next_level = align_to_line(bounds);
  for (size_t index = 0; index < bound_lines * 8; ++index) next_level[index] = infinity;
  depth_ = 0;
  for (uint32_t entries = capacity; entries > 1; entries = lines_for(entries)) {
    levels_[++depth_] = next_level;
    next_level += size_t{8} * lines_for(lines_for(entries));
  }
  root_ = levels_[depth_];
  recompute_bounds();
  return true;
}

void timer_tree::recompute_bounds() {
  uint32_t entries = capacity_;
  for (int level = 1; level <= depth_; ++level) {
    entries = lines_for(entries);
    for (uint32_t index = 0; index < entries; ++index) {
      levels_[level][index] = line_minimum(levels_[level - 1] + size_t{8} * index);
    }
  }
}

void timer_tree::recompute_above(int level, uint32_t index) {
  for (; level < depth_; ++level) {
    index /= 8;
    levels_[level + 1][index] = line_minimum(levels_[level] + size_t{8} * index);
  }
}

void timer_tree::lower_bounds(uint32_t slot, double deadline) {
  uint32_t index = slot;
  for (int level = 1; level <= depth_; ++level) {
    index /= 8;
    if (!(deadline < levels_[level][index])) return;
    levels_[level][index] = deadline;
  }
  witness_ = slot;
}

bool timer_tree::tighten(int steps) {
  while (bound() < never && levels_[0][witness_] != bound()) {
    if (steps-- == 0) return false;
    int level = depth_;
    uint32_t index = 0;
    double least = 0;
    while (level > 0 && least < never) {
      const double* line = levels_[--level] + size_t{8} * index;
      least = line_minimum(line);
      index = 8 * index + __builtin_ctz(line_at_most(line, least));
    }
    if (level == 0) witness_ = index;
    recompute_above(level, index);
  }
  return true;
}

void timer_tree::groom_some() {
  constexpr uint32_t most_steps = 64;
  uint32_t steps = (armings_ - groomed_at_) / armings_per_step;
  groomed_at_ = armings_;
  const uint32_t lines = lines_for(used_);
  for (steps = steps < most_steps ? steps : most_steps; steps; --steps) {
    if (groom_cursor_ >= lines) groom_cursor_ = 0;
    const uint32_t first = groom_cursor_;
    groom_cursor_ += 8;
    for (uint32_t line = first; line < groom_cursor_ && line < lines; ++line) {
      levels_[1][line] = line_minimum(levels_[0] + size_t{8} * line);
    }
    recompute_above(1, first);
  }
}

int timer_tree::count_between(int level, uint32_t index, double limit, int& lines_left) const {
  const double* line = levels_[level - 1] + size_t{8} * index;
  unsigned within = line_at_most(line, limit);
  --lines_left;
  if (level == 1) within &= ~line_at_most(line, bound());
  int count = 0;
  for (; within && (level == 1 || lines_left > 0); within &= within - 1) {
    count += level == 1
                 ? 1
                 : count_between(level - 1, 8 * index + __builtin_ctz(within), limit, lines_left);
  }
  return count;
}

bool timer_tree::is_crowded(double limit, int count) const {
  int lines_left = count * depth_;
  return size_ > static_cast<uint32_t>(count) &&
         count_between(depth_, 0, limit, lines_left) >= count;
}

struct timer_tree::gathering {
  double limit;
  due_timer* first;
  due_timer* next;
  due_timer* end;
  bool overflowed;
};

// Moves the due leaves below an entry into the batch, and returns the entry's new bound.
double timer_tree::gather(int level, uint32_t index, gathering& due) {
  const uint32_t first_child = 8 * index;
  double* line = levels_[level - 1] + first_child;
  unsigned within = line_at_most(line, due.limit);
  if (level > 1) {
    for (; within; within &= within - 1) {
      const int child = __builtin_ctz(within);
      line[child] = gather(level - 1, first_child + child, due);
    }
    return line_minimum(line);
  }
  if (within && due.end - due.next < 8) [[unlikely]] {
    const size_t count = due.next - due.first;
    const bool was_small = due.first != scratch_.begin();
    due.overflowed = due.overflowed || !scratch_.reserve(count + 8);
    if (due.overflowed) return line_minimum(line);
    if (was_small) memcpy(scratch_.begin(), due.first, count * sizeof(due_timer));
    due = {due.limit, scratch_.begin(), scratch_.begin() + count,
           scratch_.begin() + scratch_.capacity(), false};
  }
  for (; within; within &= within - 1) {
    const int child = __builtin_ctz(within);
    *due.next++ = {line[child], owners_[first_child + child].watcher};
    line[child] = never;
  }
  return line_minimum(line);
}

uint32_t timer_tree::gather_earliest(double limit, due_timer* due) {
  uint32_t count = 0;
  while (count < small_batch_size && tighten(std::numeric_limits<int>::max()) && bound() <= limit) {
    due[count++] = {bound(), owners_[witness_].watcher};
    levels_[0][witness_] = never;
  }
  return count;
}

uint32_t timer_tree::order_of(const ev_watcher_time* watcher) const {
#if UINTPTR_MAX <= UINT32_MAX
  return owners_[watcher->active - 1].order;
#else
  return spare_word(watcher);
#endif
}

void timer_tree::order_ties(due_batch batch, uint64_t salt) {
  for (uint32_t first = 0, last = 0; first + 1 < batch.size; first = last) {
    const double deadline = batch.timers[first].key;
    for (last = first + 1; last < batch.size && batch.timers[last].key == deadline;) ++last;
    if (last - first == 1) continue;
    for (uint32_t index = first; index < last; ++index) {
      const uint32_t age = armings_ - order_of(batch.timers[index].watcher);
      batch.timers[index].key =
          salt ? static_cast<uint32_t>(scramble(salt + age)) : -static_cast<double>(age);
    }
    sort_by_key({batch.timers + first, last - first, batch.workspace});
  }
}

due_batch timer_tree::take_due(double now, uint64_t salt,
                               due_timer (&small_batch)[small_batch_size]) {
  gathering due{just_below(now), small_batch, small_batch, small_batch + small_batch_size, false};
  *levels_[depth_] = gather(depth_, 0, due);
  due_batch batch{due.first, static_cast<uint32_t>(due.next - due.first), nullptr};
  if (due.overflowed) {
    for (const due_timer* each = due.first; each != due.next; ++each)
      set_deadline(each->watcher, each->key);
    batch = {small_batch, gather_earliest(due.limit, small_batch), nullptr};
  }
  if (batch.size < 2) return batch;

  due_timer small_workspace[workspace_size(small_batch_size)];
  if (batch.size <= small_batch_size) {
    batch.workspace = small_workspace;
  } else if (scratch_.reserve(batch.size + workspace_size(batch.size))) {
    batch.timers = scratch_.begin();
    batch.workspace = batch.timers + batch.size;
  }
  sort_by_key(batch);
  order_ties(batch, salt);
  return {batch.timers, batch.size, nullptr};
}

void timer_tree::shift(double delta) {
  for (uint32_t slot = 0; slot < used_; ++slot) {
    ev_watcher_time* watcher = at_slot(slot);
    if (!watcher) continue;
    watcher->at += delta;
    levels_[0][slot] = watcher->at < never ? watcher->at : never;
  }
  recompute_bounds();
}

void timer_tree::verify() const {
  uint32_t free_slots = 0;
  for (uint32_t number = first_free_; number; ++free_slots) {
    require(free_slots < used_ && number <= used_ && !at_slot(number - 1),
            "the free timer slots form a list");
    number = static_cast<uint32_t>(std::bit_cast<uint64_t>(levels_[0][number - 1]));
  }
  uint32_t taken = 0;
  for (uint32_t slot = 0; slot < used_; ++slot) {
    const ev_watcher_time* watcher = at_slot(slot);
    if (!watcher) continue;
    ++taken;
    require(static_cast<uint32_t>(watcher->active) == slot + 1,
            "a started timer or periodic is active");
    require(levels_[0][slot] == (watcher->at > never ? never : watcher->at),
            "a deadline is unchanged while active");
  }
  require(taken == size_ && taken + free_slots == used_, "every timer slot is taken or free");
  uint32_t entries = capacity_;
  for (int level = 1; level <= depth_; ++level) {
    entries = lines_for(entries);
    for (uint32_t index = 0; index < entries; ++index) {
      const double least = line_minimum(levels_[level - 1] + size_t{8} * index);
      require(least >= never || levels_[level][index] <= least,
              "no deadline is earlier than its bound");
    }
  }
}

}  // namespace evloom::core
