#include "core/base/timer_tree.hpp"

#include <atomic>
#include <limits>

#include "core/base/line_of_eight.hpp"
#include "core/base/random.hpp"

namespace evloom::core {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr size_t line_bytes = 64;
// `active` is a positive int: a slot, and above it a mark that tells most trees apart.
constexpr int slot_bits = 27;
constexpr uint32_t tree_marks = 1U << (31 - slot_bits);
// Sizes in bytes fit a 32-bit machine's long.
constexpr uint32_t max_slots = sizeof(void*) > 4 ? (1U << slot_bits) - 8 : 1U << 25;

constexpr uint32_t lines_for(uint32_t entries) { return (entries + 7) / 8; }

double* align_to_line(void* block) {
  const size_t gap = -reinterpret_cast<uintptr_t>(block) % line_bytes;
  return reinterpret_cast<double*>(static_cast<char*>(block) + gap);
}

// Reallocates a block whose contents start on a cache line. Returns where they are now, or null.
[[gnu::cold]] void* resize_aligned(void*& block, const void* contents, size_t old_size,
                                   size_t new_size) {
  const size_t old_gap = reinterpret_cast<uintptr_t>(contents) - reinterpret_cast<uintptr_t>(block);
  void* resized = sys::reallocate(block, new_size + line_bytes);
  if (!resized) return nullptr;
  sys::prefer_huge_pages(block = resized, new_size + line_bytes);
  const void* moved_to = static_cast<char*>(resized) + old_gap;
  void* aligned = align_to_line(resized);
  return aligned == moved_to ? aligned : memmove(aligned, moved_to, old_size);
}

// The largest double below a finite `value`.
double just_below(double value) {
  if (value == 0) return -std::numeric_limits<double>::denorm_min();
  return std::bit_cast<double>(std::bit_cast<int64_t>(value) + (value > 0 ? -1 : 1));
}

}  // namespace

timer_tree::timer_tree() {
  static std::atomic<uint32_t> trees_made{0};
  first_number_ =
      (trees_made.fetch_add(1, std::memory_order_relaxed) % tree_marks << slot_bits) + 1;
}

timer_tree::~timer_tree() {
  sys::release(owner_block_);
  sys::release(leaf_block_);
  sys::release(bound_block_);
}

bool timer_tree::grow() {
  if (capacity_ >= max_slots) return false;
  settle();
  // Growing by half keeps the slack, and so the memory per timer, small.
  uint32_t capacity = capacity_ < 64 ? 2 * capacity_ : lines_for(capacity_ + capacity_ / 2) * 8;
  capacity = capacity < 8 ? 8 : capacity > max_slots ? max_slots : capacity;

  void* owners =
      resize_aligned(owner_block_, owners_, capacity_ * sizeof(owner), capacity * sizeof(owner));
  if (!owners) return false;
  owners_ = static_cast<owner*>(owners);
  void* leaves = resize_aligned(leaf_block_, levels_[0], capacity_ * sizeof(double),
                                capacity * sizeof(double));
  if (!leaves) return false;
  levels_[0] = static_cast<double*>(leaves);

  size_t bound_lines = 1;
  for (uint32_t entries = capacity / 8; entries > 1; entries = lines_for(entries))
    bound_lines += lines_for(entries);
  const size_t log_bytes = capacity > logged_above ? log_capacity * sizeof(change) : 0;
  void* bounds = sys::allocate((bound_lines + 1) * line_bytes + log_bytes);
  if (!bounds) return false;
  sys::release(bound_block_);
  bound_block_ = bounds;
  for (uint32_t slot = capacity_; slot < capacity; ++slot) levels_[0][slot] = infinity;
  capacity_ = capacity;

  double* next_level = align_to_line(bounds);
  for (size_t index = 0; index < bound_lines * 8; ++index) next_level[index] = infinity;
  log_ = log_bytes ? reinterpret_cast<change*>(next_level + bound_lines * 8) : nullptr;
  depth_ = 0;
  for (uint32_t entries = capacity; entries > 1; entries = lines_for(entries)) {
    levels_[++depth_] = next_level;
    next_level += size_t{8} * lines_for(lines_for(entries));
  }
  root_ = levels_[depth_];
  recompute_bounds();
  return true;
}

void timer_tree::shrink() {
  sparse_expiries_ = 0;
  timer_tree smaller;
  while (smaller.capacity_ <= size_) {
    if (!smaller.grow()) return;
  }
  for (uint32_t slot = 0; slot < used_; ++slot) {
    ev_watcher_time* watcher = at_slot(slot);
    if (!watcher) continue;
    const uint32_t order = order_of(watcher);
    smaller.insert_in_general(watcher, watcher->at);
    smaller.move_in_general(watcher, watcher->at, order);
  }
  smaller.armings_ = armings_;
  // A tree holds no pointer into itself, so its bytes can move.
  this->~timer_tree();
  memcpy(static_cast<void*>(this), static_cast<void*>(&smaller), sizeof smaller);
  new (&smaller) timer_tree;
}

void timer_tree::insert_in_general(ev_watcher_time* watcher, double at) {
  settle();
  const uint32_t slot = first_free_ == no_slot ? used_++ : first_free_;
  if (first_free_ != no_slot) first_free_ = next_free(slot);
  ++size_;
  owners_[slot] = {};
  owners_[slot].watcher = watcher;
  watcher->active = static_cast<int>(first_number_ + slot);
  move_in_general(watcher, at, take_orders(1));
}

void timer_tree::apply_log() {
  const change* const end = log_ + log_size_;
  log_size_ = 0;
  for (const change* each = log_; each != end; ++each) {
    __builtin_prefetch(levels_[0] + each->slot, 1);
    __builtin_prefetch(levels_[1] + each->slot / 8);
    if (each->owner) __builtin_prefetch(owners_ + each->slot, 1);
  }
  for (const change* each = log_; each != end; ++each) {
    if (each->owner) owners_[each->slot].watcher = each->owner;
    write_leaf(each->slot, each->leaf);
  }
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
  settle();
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

// Moves the due leaves below these entries of level 1 into the batch, and repairs the entries.
void timer_tree::gather_leaves(const uint32_t* indices, uint32_t count, gathering& due) {
  for (const uint32_t* index = indices; index != indices + count; ++index) {
    if (due.end - due.next < 8) [[unlikely]] {
      const size_t taken = due.next - due.first;
      const bool was_small = due.first != scratch_.begin();
      due.overflowed = due.overflowed || !scratch_.reserve(taken + 8);
      if (due.overflowed) return;
      if (was_small) memcpy(scratch_.begin(), due.first, taken * sizeof(due_timer));
      due = {due.limit, scratch_.begin(), scratch_.begin() + taken,
             scratch_.begin() + scratch_.capacity(), false};
    }
    double* line = levels_[0] + size_t{8} * *index;
    const owner* owners = owners_ + size_t{8} * *index;
    due_timer* next = due.next;
    for (unsigned within = line_at_most(line, due.limit); within; within &= within - 1) {
      const int child = __builtin_ctz(within);
      __builtin_prefetch(owners[child].watcher, 1);
      // The rest of the watcher, and the start of whatever the program keeps after it.
      __builtin_prefetch(as<ev_timer>(owners[child].watcher) + 1, 1);
      *next++ = {line[child], owners[child].watcher};
      line[child] = never;
    }
    due.next = next;
  }
}

// The same for any level. Going through many entries of one level at a time, rather than down one
// path after another, overlaps their cache misses and needs few unpredictable branches.
[[gnu::flatten]] void timer_tree::gather(int level, const uint32_t* indices, uint32_t count,
                                         gathering& due) {
  const double* below = levels_[level - 1];
  if (level == 1) {
    gather_leaves(indices, count, due);
  } else {
    constexpr uint32_t most_children = 64;
    uint32_t children[most_children + 8];
    uint32_t found = 0;
    for (uint32_t position = 0; position < count; ++position) {
      const uint32_t first = 8 * indices[position];
      const unsigned within = line_at_most(below + first, due.limit);
#pragma GCC unroll 8
      for (uint32_t child = 0; child < 8; ++child) {
        children[found] = first + child;
        found += within >> child & 1;
      }
      if (found == 0 || (found < most_children && position + 1 < count)) continue;
      for (uint32_t each = 0; each < found; ++each) {
        __builtin_prefetch(levels_[level - 2] + size_t{8} * children[each], 1);
        if (level == 2) __builtin_prefetch(owners_ + size_t{8} * children[each]);
      }
      gather(level - 1, children, found, due);
      found = 0;
    }
  }
  for (uint32_t position = 0; position < count; ++position) {
    levels_[level][indices[position]] = line_minimum(below + size_t{8} * indices[position]);
  }
}

uint32_t timer_tree::gather_earliest(double limit, due_timer* due) {
  uint32_t count = 0;
  while (count < small_batch_size && tighten(std::numeric_limits<int>::max()) && bound() <= limit) {
    due[count++] = {bound(), owners_[witness_].watcher};
    levels_[0][witness_] = never;
  }
  return count;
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
  // Shrinking pays once the extra levels have cost about as much as it does.
  constexpr uint32_t slots_per_timer_when_sparse = 64;
  constexpr uint32_t slots_shrunk_for_the_cost_of_an_expiry = 256;
  const bool is_sparse = used_ > groomed_above && size_ < used_ / slots_per_timer_when_sparse;
  sparse_expiries_ = is_sparse ? sparse_expiries_ + 1 : 0;
  if (sparse_expiries_ > used_ / slots_shrunk_for_the_cost_of_an_expiry) shrink();

  gathering due{just_below(now), small_batch, small_batch, small_batch + small_batch_size, false};
  const uint32_t root = 0;
  gather(depth_, &root, 1, due);
  due_batch batch{due.first, static_cast<uint32_t>(due.next - due.first), nullptr};
  if (due.overflowed) {
    for (const due_timer* each = due.first; each != due.next; ++each)
      write_leaf(slot_of(each->watcher), each->key);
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
  settle();
  for (uint32_t slot = 0; slot < used_; ++slot) {
    ev_watcher_time* watcher = at_slot(slot);
    if (!watcher) continue;
    watcher->at += delta;
    levels_[0][slot] = watcher->at < never ? watcher->at : never;
  }
  recompute_bounds();
}

void timer_tree::verify() {
  settle();
  uint32_t free_slots = 0;
  for (uint32_t slot = first_free_; slot != no_slot; slot = next_free(slot)) {
    require(free_slots++ < used_ && slot < used_ && !at_slot(slot),
            "the free timer slots form a list");
  }
  uint32_t taken = 0;
  for (uint32_t slot = 0; slot < used_; ++slot) {
    const ev_watcher_time* watcher = at_slot(slot);
    if (!watcher) continue;
    ++taken;
    require(slot_of(watcher) == slot, "a started timer or periodic is active");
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
