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
  // Some extension has set a flag of its own.
  static constexpr uint32_t flagged = 1U << 1;
  // A sender found another tag in the word, and has left its own with the tags' reader.
  static constexpr uint32_t more_tags = 1U << 2;
  // The remaining bits hold one tag, a positive number, so that a lone send is one operation.
  static constexpr int tag_shift = 3;

  // ---- For senders: safe in any thread and in signal handlers ----

  void raise(uint32_t reason) {
    if (word_.fetch_or(reason) == asleep) write_to_descriptor();
  }

  // False if the word holds another tag.
  bool post_tag(uint32_t tag) {
    uint32_t before = word_.load();
    do {
      if (before >> tag_shift) return before >> tag_shift == tag;
    } while (!word_.compare_exchange_weak(before, before | tag << tag_shift));
    if (before == asleep) write_to_descriptor();
    return true;
  }

  // ---- For the loop ----

  bool is_raised() const { return word_.load(std::memory_order_relaxed) & ~asleep; }
  uint32_t take_reasons() { return word_.fetch_and(asleep) & ~asleep; }

  // False if the loop must not block after all.
  bool begin_sleep() {
    // Without a descriptor there is no sender to tell.
    if (write_fd_.load(std::memory_order_relaxed) < 0) return true;
    return !(word_.fetch_or(asleep) & ~asleep);
  }

  // The same for a sleep that is somebody else's, and cannot be called off: it is ended instead.
  void begin_outside_sleep() {
    const uint32_t before = word_.fetch_or(asleep);
    if (before && !(before & asleep)) write_to_descriptor();
  }

  void end_sleep() {
    if ((word_.load(std::memory_order_relaxed) & asleep) && !is_always_asleep_)
      word_.fetch_and(~asleep);
  }

  // An embedded loop never learns when the outer one sleeps.
  void set_always_asleep(bool always) {
    is_always_asleep_ = always;
    if (always) word_.fetch_or(asleep);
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
  bool is_always_asleep_ = false;
};

}  // namespace evloom::core
