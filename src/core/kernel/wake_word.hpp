// How other threads and signal handlers reach a loop. tests/model checks this protocol.
//
// One word holds the reasons for waking and whether the loop sleeps. A sender ORs its reason in,
// and writes to the wake descriptor only if it found the loop asleep with no other reason. The loop
// ORs in `asleep` before it blocks, and does not block if it found a reason. So a send that comes
// before that is seen, and the first that comes after it writes.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

namespace evloom::core {

class wake_word {
 public:
  static constexpr uint32_t signals = 1U << 1;
  static constexpr uint32_t children = 1U << 2;
  static constexpr uint32_t async_bitmap = 1U << 3;
  // The remaining bits name one async watcher, so that a lone send is one atomic operation.
  static constexpr int async_shift = 4;

  // Safe in any thread and in signal handlers.
  void raise(uint32_t reason) {
    if (word_.fetch_or(reason) == asleep) write_to_descriptor();
  }

  // The same for an async watcher's `active`. False if the word names another one.
  bool name_async(uint32_t number) {
    uint32_t before = word_.load();
    do {
      if (before >> async_shift) return before >> async_shift == number;
    } while (!word_.compare_exchange_weak(before, before | number << async_shift));
    if (before == asleep) write_to_descriptor();
    return true;
  }

  bool is_raised() const { return word_.load(std::memory_order_relaxed) & ~asleep; }
  uint32_t take_reasons() { return word_.fetch_and(asleep) & ~asleep; }

  // False if the loop must not block after all.
  bool begin_sleep() {
    // Without a descriptor there is no sender to tell.
    if (write_fd_.load(std::memory_order_relaxed) < 0) return true;
    return !(word_.fetch_or(asleep) & ~asleep);
  }

  void end_sleep() {
    if ((word_.load(std::memory_order_relaxed) & asleep) && !watched_from_outside_)
      word_.fetch_and(~asleep);
  }

  // A loop that another one waits for never learns when that sleeps, so it always counts as asleep.
  void set_watched_from_outside(bool watched) {
    watched_from_outside_ = watched;
    if (watched) word_.fetch_or(asleep);
  }

  void set_write_fd(int fd) { write_fd_.store(fd); }

 private:
  static constexpr uint32_t asleep = 1;

  [[gnu::noinline]] void write_to_descriptor() {
    const int saved_errno = errno;
    const uint64_t one = 1;
    const int fd = write_fd_.load();
    // EAGAIN means a full pipe, which wakes the loop just as well.
    while (fd >= 0 && write(fd, &one, sizeof one) < 0 && errno == EINTR) {
    }
    errno = saved_errno;
  }

  std::atomic<uint32_t> word_{0};
  std::atomic<int> write_fd_{-1};
  bool watched_from_outside_ = false;
};

}  // namespace evloom::core
