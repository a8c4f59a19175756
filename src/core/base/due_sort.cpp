// Deadlines that fall due together are spread fairly evenly, so dealing them into buckets by value
// nearly sorts them, in linear time and without the mispredicted branches of a comparison sort.
#include "core/base/due_sort.hpp"

#include <algorithm>
#include <cstring>

namespace evloom::core {
namespace {

constexpr uint32_t insertion_limit = 12;

void insertion_sort(due_timer* timers, uint32_t size) {
  for (uint32_t index = 1; index < size; ++index) {
    const due_timer moving = timers[index];
    uint32_t gap = index;
    for (; gap > 0 && moving.key < timers[gap - 1].key; --gap) timers[gap] = timers[gap - 1];
    timers[gap] = moving;
  }
}

[[gnu::cold]] void heap_sort(due_timer* timers, uint32_t size) {
  const auto earlier = [](const due_timer& one, const due_timer& other) {
    return one.key < other.key;
  };
  std::make_heap(timers, timers + size, earlier);
  std::sort_heap(timers, timers + size, earlier);
}

void bucket_sort(due_batch batch, int rounds_left) {
  due_timer* const timers = batch.timers;
  const uint32_t size = batch.size;
  if (size <= insertion_limit) return insertion_sort(timers, size);

  double least = timers[0].key;
  double most = least;
  uint32_t descents = 0;
  for (uint32_t index = 1; index < size; ++index) {
    least = std::min(least, timers[index].key);
    most = std::max(most, timers[index].key);
    descents += timers[index].key < timers[index - 1].key;
  }
  if (descents == 0) return;
  if (descents == size - 1) return std::reverse(timers, timers + size);

  const double scale = (size - 1) / (most - least);
  if (!batch.workspace || rounds_left == 0 || !(scale > 0 && scale < 1e300))
    return heap_sort(timers, size);
  const auto bucket_of = [=](const due_timer& timer) {
    return static_cast<int32_t>((timer.key - least) * scale);
  };

  due_timer* const copy = batch.workspace;
  auto* const starts = reinterpret_cast<uint32_t*>(copy + size);
  memset(starts, 0, size * sizeof *starts);
  for (uint32_t index = 0; index < size; ++index) {
    copy[index] = timers[index];
    ++starts[bucket_of(timers[index])];
  }
  uint32_t fullest = 0;
  for (uint32_t bucket = 0, total = 0; bucket < size; ++bucket) {
    const uint32_t count = starts[bucket];
    starts[bucket] = total;
    total += count;
    fullest = std::max(fullest, count);
  }
  for (uint32_t index = 0; index < size; ++index)
    timers[starts[bucket_of(copy[index])]++] = copy[index];

  if (fullest <= insertion_limit) return insertion_sort(timers, size);
  for (uint32_t first = 0, last = 0; first < size; first = last) {
    const int32_t bucket = bucket_of(timers[first]);
    for (last = first + 1; last < size && bucket_of(timers[last]) == bucket;) ++last;
    if (last - first > 1)
      bucket_sort({timers + first, last - first, batch.workspace}, rounds_left - 1);
  }
}

}  // namespace

void sort_by_key(due_batch batch) {
  constexpr int most_rounds = 4;
  bucket_sort(batch, most_rounds);
}

}  // namespace evloom::core
