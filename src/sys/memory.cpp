#include "sys/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <cstdlib>

#include "sys/array.hpp"
#include "sys/platform.hpp"

namespace evloom::sys {
namespace {

allocator_hook program_allocator = nullptr;

}  // namespace

void set_allocator(allocator_hook hook) { program_allocator = hook; }

void* allocate(size_t size) { return reallocate(nullptr, size); }

void* reallocate(void* block, size_t size) {
  if (size > LONG_MAX) return nullptr;
  return program_allocator ? program_allocator(block, static_cast<long>(size))
                           : realloc(block, size);
}

void release(void* block) {
  if (!block) return;
  if (program_allocator) {
    program_allocator(block, 0);
  } else {
    free(block);
  }
}

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] size_t size) {
#if EVLOOM_HAVE_LINUX_CALLS
  constexpr size_t huge_page = size_t{2} << 20;
  if (size < 2 * huge_page) return;
  // Rounding outwards keeps malloc's mapping in one piece, so that realloc can still remap it.
  const size_t lead = reinterpret_cast<uintptr_t>(block) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(block) - lead, size + lead, MADV_HUGEPAGE);
#endif
}

bool array_storage::grow(size_t wanted, size_t element_size) {
  if (wanted > max_size) return false;
  size_t capacity = capacity_ < 64 ? 2 * capacity_ : capacity_ + capacity_ / 2;
  if (capacity < 4) capacity = 4;
  if (capacity < wanted) capacity = wanted;
  if (capacity > max_size) capacity = max_size;
  if (capacity > SIZE_MAX / element_size) return false;
  void* block = reallocate(block_, capacity * element_size);
  if (!block) return false;
  block_ = block;
  capacity_ = capacity;
  return true;
}

}  // namespace evloom::sys
