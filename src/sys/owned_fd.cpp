#include "sys/owned_fd.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "sys/platform.hpp"

namespace evloom::sys {
namespace {

// OpenBSD and NetBSD call every pipe and every kqueue a FIFO with device and inode 0 (pipe_stat,
// kqueue_stat). But only a pipe has a time, that of its creation. As that clock moves in ticks, our
// pipes also carry O_APPEND, which means nothing to a pipe.
uint64_t identity_without_inode(int fd, const struct stat& status) {
  return static_cast<uint64_t>(status.st_ctime) << 1 | ((fcntl(fd, F_GETFL) & O_APPEND) != 0);
}

int32_t inode_mark(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) return 0;
  const uint64_t inode = status.st_ino ? status.st_ino : identity_without_inode(fd, status);
  const uint64_t identity = (static_cast<uint64_t>(status.st_dev) << 32) ^ inode ^
                            (static_cast<uint64_t>(status.st_mode & S_IFMT) << 48);
  return -1 - static_cast<int32_t>((identity * 0x9e3779b97f4a7c15) >> 34);
}

int32_t new_mark(int fd) {
#if EVLOOM_HAVE_LINUX_CALLS
  // Every epoll, eventfd, timerfd and inotify descriptor shares one inode, but F_SETSIG is stored
  // per open file, and has no effect without O_ASYNC. Varying it tells two loops' files apart.
  static std::atomic<unsigned> marks_made{0};
  const int signum = 1 + static_cast<int>(marks_made.fetch_add(1, std::memory_order_relaxed) % 31);
  if (fcntl(fd, F_SETSIG, signum) == 0) return signum;
#endif
  return inode_mark(fd);
}

}  // namespace

int owned_fd::adopt(int opened) {
  if (opened < 0) return errno;
  if (opened <= STDERR_FILENO) {
    const int moved = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int error = errno;
    ::close(opened);
    if (moved < 0) return error;
    opened = moved;
  }
  // The kernel hands out our old number only if the program has closed it.
  if (opened != fd_) close();
  fd_ = opened;
  mark_ = new_mark(opened);
  return 0;
}

bool owned_fd::is_still_ours() const {
  if (fd_ < 0) return false;
  if (mark_ == 0) return is_open_descriptor(fd_);
#if EVLOOM_HAVE_LINUX_CALLS
  if (mark_ > 0) {
    const int signum = fcntl(fd_, F_GETSIG);
    // A sandbox that refuses the question leaves no reason for doubt.
    return signum < 0 ? errno != EBADF : signum == mark_;
  }
#endif
  const int32_t mark = inode_mark(fd_);
  return mark == 0 ? errno != EBADF : mark == mark_;
}

bool owned_fd::is_lost() const { return is_open() && !is_still_ours(); }

void owned_fd::close() {
  if (is_still_ours()) ::close(fd_);
  fd_ = -1;
}

int open_pipe(owned_fd& read_end, owned_fd& write_end) {
  int ends[2];
  // macOS has no pipe2.
  if (pipe(ends) != 0) return errno;
  for (const int end : ends) {
    if (fcntl(end, F_SETFD, FD_CLOEXEC) == 0 && fcntl(end, F_SETFL, O_NONBLOCK | O_APPEND) == 0)
      continue;
    const int error = errno;
    ::close(ends[0]);
    ::close(ends[1]);
    return error;
  }
  const int read_error = read_end.adopt(ends[0]);
  const int write_error = write_end.adopt(ends[1]);
  if (!read_error && !write_error) return 0;
  read_end.close();
  write_end.close();
  return read_error ? read_error : write_error;
}

bool is_open_descriptor(int fd) { return fcntl(fd, F_GETFD) >= 0 || errno != EBADF; }

}  // namespace evloom::sys
