// Fortified headers define some of these functions inline.
#undef _FORTIFY_SOURCE

#include "behaviour/seam.hpp"

#include <dlfcn.h>
#include <sys/time.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <ctime>
#include <optional>

#ifdef __linux__
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/select.h>
#include <sys/timerfd.h>
#include <sys/vfs.h>
#endif

// libc's function of that name, looked up once for each use of the macro.
#define LIBC(name)                                                                         \
  [] {                                                                                     \
    static const auto real = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    return real;                                                                           \
  }()

namespace evloom::test {
namespace {

constexpr int64_t ns_per_second = 1'000'000'000;

// 0 while the clocks run.
std::atomic<int64_t> stopped_monotonic_ns;
std::atomic<int64_t> stopped_wall_ns;
std::atomic<int64_t> wall_offset_ns;
std::atomic<int> wall_timerfd = -1;
std::atomic<int> next_poll_errno;
std::optional<impaired_inotify::mode> inotify_mode;
long reported_file_system;

int64_t real_ns(clockid_t clock) {
  timespec now{};
  LIBC(clock_gettime)(clock, &now);
  return now.tv_sec * ns_per_second + now.tv_nsec;
}

int64_t reported_ns(clockid_t clock) {
  const bool wall = clock == CLOCK_REALTIME;
  const int64_t stopped = wall ? stopped_wall_ns : stopped_monotonic_ns;
  return (stopped != 0 ? stopped : real_ns(clock)) + (wall ? wall_offset_ns.load() : 0);
}

int64_t next_hundred_seconds(clockid_t clock) {
  constexpr int64_t unit = 100 * ns_per_second;
  return (real_ns(clock) / unit + 1) * unit;
}

int64_t to_ns(double seconds) { return std::llround(seconds * ns_per_second); }

}  // namespace

double real_seconds() { return static_cast<double>(real_ns(CLOCK_MONOTONIC)) / ns_per_second; }

restored_clock::~restored_clock() {
  stopped_monotonic_ns = stopped_wall_ns = wall_offset_ns = 0;
  wall_timerfd = -1;
}

stopped_clock::stopped_clock() {
  stopped_monotonic_ns = next_hundred_seconds(CLOCK_MONOTONIC);
  stopped_wall_ns = next_hundred_seconds(CLOCK_REALTIME);
}

void stopped_clock::advance(double seconds) {
  stopped_monotonic_ns += to_ns(seconds);
  stopped_wall_ns += to_ns(seconds);
}

double stopped_clock::monotonic() const {
  return static_cast<double>(stopped_monotonic_ns) / ns_per_second;
}

void step_wall_clock(double seconds) {
  wall_offset_ns += to_ns(seconds);
#ifdef __linux__
  // If the descriptor is gone, this fails and there is nobody to tell.
  const itimerspec long_ago{{0, 0}, {0, 1}};
  if (LIBC(timerfd_settime)(wall_timerfd, TFD_TIMER_ABSTIME, &long_ago, nullptr) != 0) return;
  pollfd expiry{wall_timerfd, POLLIN, 0};
  LIBC(poll)(&expiry, 1, -1);
#endif
}

void fail_next_poll(int errnum) { next_poll_errno = errnum; }

impaired_inotify::impaired_inotify(mode how, long file_system) {
  inotify_mode = how;
  reported_file_system = file_system;
}

impaired_inotify::~impaired_inotify() { inotify_mode.reset(); }

}  // namespace evloom::test

using namespace evloom::test;

// These definitions take their linkage from libc's declarations. glibc's say noexcept, and
// compilers allow a definition to leave that out when the declaration is in a system header.

int clock_gettime(clockid_t clock, timespec* now) {
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return LIBC(clock_gettime)(clock, now);
  const int64_t ns = reported_ns(clock);
  now->tv_sec = ns / ns_per_second;
  now->tv_nsec = ns % ns_per_second;
  return 0;
}

#ifdef __linux__

int gettimeofday(timeval* now, void*) {
  const int64_t ns = reported_ns(CLOCK_REALTIME);
  now->tv_sec = ns / ns_per_second;
  now->tv_usec = ns % ns_per_second / 1000;
  return 0;
}

int timerfd_settime(int fd, int flags, const itimerspec* value, itimerspec* old) {
  if ((flags & TFD_TIMER_CANCEL_ON_SET) != 0) wall_timerfd = fd;
  return LIBC(timerfd_settime)(fd, flags, value, old);
}

namespace {

using mode = impaired_inotify::mode;

int refuse(int errnum) {
  errno = errnum;
  return -1;
}

template <class Function, class... Arguments>
int poll_or_fail(Function real, Arguments... arguments) {
  const int errnum = next_poll_errno.exchange(0);
  return errnum != 0 ? refuse(errnum) : real(arguments...);
}

}  // namespace

int epoll_wait(int fd, epoll_event* events, int count, int timeout) {
  return poll_or_fail(LIBC(epoll_wait), fd, events, count, timeout);
}

int poll(pollfd* fds, nfds_t count, int timeout) {
  return poll_or_fail(LIBC(poll), fds, count, timeout);
}

int select(int count, fd_set* readers, fd_set* writers, fd_set* others, timeval* timeout) {
  return poll_or_fail(LIBC(select), count, readers, writers, others, timeout);
}

int inotify_init() { return inotify_init1(0); }

int inotify_init1(int flags) {
  return inotify_mode == mode::missing ? refuse(ENOSYS) : LIBC(inotify_init1)(flags);
}

int inotify_add_watch(int fd, const char* path, uint32_t mask) {
  if (inotify_mode == mode::full) return refuse(ENOSPC);
  // Nothing that a case does to its files is this event.
  if (inotify_mode == mode::blind) mask = IN_UNMOUNT;
  return LIBC(inotify_add_watch)(fd, path, mask);
}

int statfs(const char* path, struct statfs* facts) {
  const int result = LIBC(statfs)(path, facts);
  if (inotify_mode == mode::blind) facts->f_type = reported_file_system;
  return result;
}

#endif
