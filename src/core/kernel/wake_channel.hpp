// The wake word, the descriptor that ends a wait, and the one hidden event through which whatever
// other threads and signal handlers have sent reaches the extensions.
#pragma once

#include "core/kernel/internal_fd.hpp"
#include "core/kernel/pending_queue.hpp"
#include "core/kernel/wake_word.hpp"
#include "sys/process.hpp"

namespace evloom::core {

class wake_channel {
 public:
  // Receives the word's reasons when they hold a tag, or wake_word::more_tags.
  using tag_reader = void (*)(loop& owner, uint32_t reasons);

  wake_channel() { init_hidden(read_end_.watcher(), on_wake_up); }

  wake_word& word() { return word_; }
  void set_tag_reader(tag_reader reader) { tag_reader_ = reader; }

  // Makes sure that the word can end a wait, from now on. Returns 0 or an errno value.
  [[nodiscard, gnu::cold]] int open(loop& owner);
  // Has the poller watch the descriptor, if one is wanted. False if that must be tried again.
  [[gnu::cold]] bool attach(loop& owner);
  // Closes a descriptor that is a parent's, or that the program has closed.
  [[gnu::cold]] void close_if_stale(loop& owner);

  // Queues the hidden event, which collects whatever has been sent by the time it runs.
  bool queue_if_raised(pending_queue& pending) {
    if (!word_.is_raised()) return false;
    pending.push(read_end_.watcher(), EV_NONE, kind::io);
    return true;
  }

  // Open only where the descriptor is a pipe.
  const sys::owned_fd& write_end() const { return write_end_; }

 private:
  static void on_wake_up(loop& owner, ev_watcher* watcher, int revents);
  [[gnu::noinline]] void tend_descriptor(loop& owner, int revents);
  int open_descriptors();
  void close(loop& owner);

  wake_word word_;
  tag_reader tag_reader_ = nullptr;
  internal_fd read_end_;
  sys::owned_fd write_end_;
  sys::process_stamp opened_in_;
  bool is_wanted_ = false;
};

}  // namespace evloom::core
