#include "seams.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/vfs.h>

#include "kit/case.h"

struct plan plan;

static bool strikes(const seam* here) {
  if (plan.target != here || plan.paused || plan.successes-- > 0 || plan.failures-- <= 0)
    return false;
  plan.struck = true;
  errno = plan.errnum;
  return true;
}

#define CASE(name, ...)                                   \
  static const seam name##_seam = {#name, {__VA_ARGS__}}; \
  FAULT(injection, failing_##name, every_backend) { sweep(&name##_seam); }

/* CMakeLists.txt renames each function that is named by a line starting with SEAM or CASE. */
#define SEAM(result, name, parameters, arguments, ...) \
  CASE(name, __VA_ARGS__)                              \
  result seam_##name parameters { return strikes(&name##_seam) ? (result)-1 : name arguments; }

#define NO_FILES EMFILE, ENFILE, ENOMEM
/* What a seccomp filter answers. */
#define REFUSED EPERM, ENOSYS

/* clang-format off */
SEAM(int, epoll_create1, (int flags), (flags), NO_FILES, REFUSED)
SEAM(int, epoll_ctl, (int set, int operation, int fd, struct epoll_event* event),
     (set, operation, fd, event), ENOMEM, ENOSPC, ELOOP, EPERM)
SEAM(int, epoll_wait, (int set, struct epoll_event* events, int count, int timeout),
     (set, events, count, timeout), EINTR)
SEAM(int, poll, (struct pollfd* fds, nfds_t count, int timeout), (fds, count, timeout),
     EINTR, ENOMEM, EINVAL, EAGAIN)
SEAM(int, ppoll, (struct pollfd* fds, nfds_t count, struct timespec* timeout, sigset_t* mask),
     (fds, count, timeout, mask), EINTR, ENOMEM, EINVAL, REFUSED)
SEAM(int, select, (int count, fd_set* in, fd_set* out, fd_set* odd, struct timeval* timeout),
     (count, in, out, odd, timeout), EINTR, ENOMEM, EBADF, EAGAIN)
SEAM(int, nanosleep, (struct timespec* time, struct timespec* rest), (time, rest), EINTR)
SEAM(int, eventfd, (unsigned count, int flags), (count, flags), NO_FILES, ENODEV, REFUSED)
SEAM(int, pipe, (int ends[2]), (ends), EMFILE, ENFILE)
SEAM(int, timerfd_create, (int clock, int flags), (clock, flags), NO_FILES, ENODEV, REFUSED)
SEAM(int, timerfd_settime, (int fd, int flags, struct itimerspec* set, struct itimerspec* old),
     (fd, flags, set, old), ECANCELED, REFUSED)
SEAM(int, signalfd, (int fd, sigset_t* mask, int flags), (fd, mask, flags),
     NO_FILES, ENODEV, REFUSED)
SEAM(int, inotify_init1, (int flags), (flags), NO_FILES, REFUSED)
SEAM(int, inotify_add_watch, (int fd, char* path, unsigned mask), (fd, path, mask),
     ENOSPC, ENOMEM, EACCES, ENOENT, REFUSED)
SEAM(int, inotify_rm_watch, (int fd, int watch), (fd, watch), EINVAL)
SEAM(int, lstat, (char* path, struct stat* status), (path, status), ENOMEM, EACCES, EOVERFLOW, EIO)
SEAM(int, fstat, (int fd, struct stat* status), (fd, status), ENOMEM)
SEAM(int, statfs, (char* path, struct statfs* status), (path, status),
     ENOMEM, EIO, EINTR, EACCES, ENOSYS)
SEAM(ssize_t, readlink, (char* path, char* text, size_t size), (path, text, size),
     ENOMEM, EIO, EACCES)
SEAM(ssize_t, read, (int fd, void* bytes, size_t size), (fd, bytes, size), EINTR, EAGAIN)
SEAM(ssize_t, write, (int fd, void* bytes, size_t size), (fd, bytes, size), EINTR)
SEAM(int, fcntl, (int fd, int command, long argument), (fd, command, argument), EPERM)
SEAM(void*, mmap, (void* at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset), ENOMEM, EAGAIN)
SEAM(int, madvise, (void* at, size_t size, int advice), (at, size, advice), EINVAL, EAGAIN, REFUSED)
SEAM(pid_t, waitpid, (pid_t child, int* status, int flags), (child, status, flags), EINTR)
SEAM(int, waitid, (idtype_t type, id_t child, siginfo_t* info, int flags),
     (type, child, info, flags), EINTR, REFUSED)
/* clang-format on */

/* Linux frees the number whatever close returns, so a retry would close somebody else's. */
CASE(close, EINTR, EIO)
int seam_close(int fd) {
  CHECK(close(fd) == 0);
  return strikes(&close_seam) ? -1 : 0;
}

CASE(realloc, ENOMEM)
void* seam_realloc(void* block, size_t size) {
  if (strikes(&realloc_seam)) return NULL;
  heap.live_blocks += block == NULL;
  return realloc(block, size);
}

/* Newer clang turns a realloc of NULL into malloc. */
void* seam_malloc(size_t size) { return seam_realloc(NULL, size); }

void seam_free(void* block) {
  heap.live_blocks -= block != NULL;
  free(block);
}

CASE(pthread_atfork, ENOMEM)
int seam_pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  return strikes(&pthread_atfork_seam) ? errno : pthread_atfork(before, in_parent, in_child);
}
