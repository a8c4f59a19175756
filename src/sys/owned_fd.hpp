// A descriptor that the library opened. Daemons close every descriptor and reuse the numbers, so it
// is marked, and recognised again before it is closed.
#pragma once

#include <cstdint>

namespace evloom::sys {

class owned_fd {
 public:
  owned_fd() = default;
  owned_fd(const owned_fd&) = delete;
  owned_fd& operator=(const owned_fd&) = delete;
  ~owned_fd() { close(); }

  // Takes the result of a call that opens a close-on-exec descriptor, moves it above 2, and closes
  // the one held so far. Returns 0, or an errno value with nothing changed.
  [[nodiscard]] int adopt(int opened);

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  // False once the program has closed the number. Costs a system call.
  bool is_still_ours() const;
  bool is_lost() const;
  void close();
  // For a descriptor that is known to be gone.
  void forget() { fd_ = -1; }

 private:
  int fd_ = -1;
  // Positive: the F_SETSIG value. Negative: a hash of the inode. 0: neither could be had.
  int32_t mark_ = 0;
};

// Opens a non-blocking, close-on-exec pipe. Returns 0 or an errno value.
[[nodiscard]] int open_pipe(owned_fd& read_end, owned_fd& write_end);

// False only if the kernel says that the number is not open.
bool is_open_descriptor(int fd);

}  // namespace evloom::sys
