// The core reaches the kernel through named libc functions. seam.cpp defines some of them in the
// test program, where they pass every call on until a case says otherwise.
#pragma once

namespace evloom::test {

// The real monotonic clock, whatever the library is being told.
double real_seconds();

// Gives the library the real clocks back when it is destroyed.
class restored_clock {
 public:
  restored_clock() = default;
  restored_clock(const restored_clock&) = delete;
  restored_clock& operator=(const restored_clock&) = delete;
  ~restored_clock();
};

// Stops both clocks at a multiple of 100 seconds. Loops made meanwhile must not sleep.
class stopped_clock : restored_clock {
 public:
  stopped_clock();

  void advance(double seconds);
  double monotonic() const;
};

// Moves the wall clock that this process sees and, as the kernel would, makes the timerfd that was
// last armed with TFD_TIMER_CANCEL_ON_SET readable.
void step_wall_clock(double seconds);

// The next call of epoll_wait, poll or select fails. Linux only.
void fail_next_poll(int errnum);

// While it lives, inotify is as `mode` says. Linux only.
class impaired_inotify {
 public:
  enum class mode {
    // inotify_init fails.
    missing,
    // inotify_add_watch fails.
    full,
    // Watches succeed and report nothing, and statfs gives `file_system`.
    blind
  };

  explicit impaired_inotify(mode how, long file_system = 0);
  impaired_inotify(const impaired_inotify&) = delete;
  impaired_inotify& operator=(const impaired_inotify&) = delete;
  ~impaired_inotify();
};

}  // namespace evloom::test
