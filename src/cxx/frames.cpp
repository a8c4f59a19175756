// A program has few distinct frame sizes, so each gets a free list of its own and nothing is lost
// to rounding. Blocks come from operator new one by one, so any thread may free any of them.
#include <array>
#include <new>

#include "scheduler.hpp"

// Present if the program uses ASan, even where this library was built without it.
extern "C" __attribute__((weak, visibility("default"))) void __asan_init();

namespace evloom::detail {
namespace {

class frame_cache {
 public:
  frame_cache() noexcept = default;
  frame_cache(const frame_cache&) = delete;
  frame_cache& operator=(const frame_cache&) = delete;

  ~frame_cache() {
    for (bin& each : bins_) {
      while (each.first != nullptr) ::operator delete(std::exchange(each.first, each.first->next));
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

void start_caching_frames() noexcept {
  // Reuse would hide a use after free from ASan.
  if (&__asan_init == nullptr) cache = new (std::nothrow) frame_cache;
}

void stop_caching_frames() noexcept { delete std::exchange(cache, nullptr); }

void* allocate_frame(std::size_t size) {
  void* const reused = cache != nullptr ? cache->take(size) : nullptr;
  return reused != nullptr ? reused : ::operator new(size);
}

void free_frame(void* frame, std::size_t size) noexcept {
  if (cache == nullptr || !cache->keep(frame, size)) ::operator delete(frame);
}

}  // namespace evloom::detail
