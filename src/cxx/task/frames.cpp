// A program has few distinct frame sizes, so each gets a free list of its own and nothing is lost
// to rounding. Blocks come from operator new one by one, so any thread may free any of them.
#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "evloom/detail/operation.hpp"
#include "task/memory.hpp"

// Present if the program uses ASan, even where this library was built without it.
extern "C" __attribute__((weak, visibility("default"))) void __asan_init();

namespace evloom::detail {
namespace {

// Compilers tell a coroutine's operator new the frame's size but not its alignment. A size is a
// multiple of the alignment, so the largest power of two that divides it is always enough.
std::size_t alignment_for(std::size_t size) noexcept {
  constexpr std::size_t strictest_alignment = 4096;
  return std::min(size & (~size + 1), strictest_alignment);
}

void* obtain(std::size_t size, std::size_t alignment) {
  if (alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) return ::operator new(size);
  return ::operator new (size, std::align_val_t{alignment});
}

// Keeps the block behind it aligned.
std::size_t room_for_note(std::size_t size) noexcept {
  return std::max(std::bit_ceil(sizeof(block_note)), alignment_for(size));
}

// Inlined, it would make every reuse of a block save registers.
[[gnu::noinline]] void* new_block(std::size_t size) {
  if (!observer_is_loaded()) return obtain(size, alignment_for(size));
  const std::size_t room = room_for_note(size);
  void* const block = static_cast<char*>(obtain(room + size, alignment_for(size))) + room;
  new (&note_before(block)) block_note{size, 0, 0, nullptr};
  return block;
}

void delete_block(void* block, std::size_t size) noexcept {
  if (observer_is_loaded()) block = static_cast<char*>(block) - room_for_note(size);
  if (alignment_for(size) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) return ::operator delete(block);
  ::operator delete (block, std::align_val_t{alignment_for(size)});
}

class frame_cache {
 public:
  frame_cache() noexcept = default;
  frame_cache(const frame_cache&) = delete;
  frame_cache& operator=(const frame_cache&) = delete;

  ~frame_cache() {
    for (bin& each : bins_) {
      while (each.first != nullptr) {
        delete_block(std::exchange(each.first, each.first->next), each.size);
      }
    }
  }

  void* take(std::size_t size) noexcept {
    bin* const found = find(size);
    if (found == nullptr || found->first == nullptr) return nullptr;
    kept_bytes_ -= size;
    return std::exchange(found->first, found->first->next);
  }

  bool keep(void* frame, std::size_t size) noexcept {
    bin* const found = find(size);
    if (found == nullptr || kept_bytes_ + size > most_kept_bytes) return false;
    kept_bytes_ += size;
    found->size = size;
    found->first = new (frame) block{found->first};
    return true;
  }

 private:
  static constexpr std::size_t most_kept_bytes = std::size_t{16} << 20;
  static constexpr std::size_t longest_search = 16;

  struct block {
    block* next;
  };
  struct bin {
    std::size_t size;
    block* first;
  };

  // The size's bin, or an unused one where it would be.
  bin* find(std::size_t size) noexcept {
    for (std::size_t step = 0; step < longest_search; ++step) {
      bin& candidate = bins_[(size / sizeof(void*) + step) % bins_.size()];
      if (candidate.size == size || candidate.size == 0) return &candidate;
    }
    return nullptr;
  }

  std::array<bin, 512> bins_{};
  std::size_t kept_bytes_ = 0;
};

__attribute__((tls_model("initial-exec"))) constinit thread_local frame_cache* cache = nullptr;

}  // namespace

bool may_reuse_memory() noexcept { return &__asan_init == nullptr; }

void start_caching_frames() noexcept {
  if (may_reuse_memory()) cache = new (std::nothrow) frame_cache;
}

void stop_caching_frames() noexcept { delete std::exchange(cache, nullptr); }

void* allocate_frame(std::size_t size) {
  void* const reused = cache != nullptr ? cache->take(size) : nullptr;
  return reused != nullptr ? reused : new_block(size);
}

void free_frame(void* frame, std::size_t size) noexcept {
  if (cache == nullptr || !cache->keep(frame, size)) delete_block(frame, size);
}

}  // namespace evloom::detail
