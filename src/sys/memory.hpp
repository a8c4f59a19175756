// All of the library's memory comes through here, from the program's allocator hook.
#pragma once

#include <cstddef>
#include <new>

namespace evloom::sys {

using allocator_hook = void* (*)(void* block, long size);
void set_allocator(allocator_hook hook);

// Both return null on failure, and reallocate then leaves the block as it was.
[[gnu::noinline]] void* allocate(size_t size);
[[gnu::noinline]] void* reallocate(void* block, size_t size);
[[gnu::noinline]] void release(void* block);

// A hint for large arrays that are accessed at random.
void prefer_huge_pages(void* block, size_t size);

template <class T, class... Args>
T* create(Args&... args) {
  void* block = allocate(sizeof(T));
  return block ? new (block) T(args...) : nullptr;
}

template <class T>
void destroy(T* object) {
  if (!object) return;
  object->T::~T();
  release(object);
}

}  // namespace evloom::sys
