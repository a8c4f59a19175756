// Replaces the C library's clocks with ones that are ahead by the jumps of virtual time. The kernel
// knows nothing of those, so every call that gives it a deadline is replaced too, and takes them
// off again. All clocks that move do so by the same amount, so it rarely matters which one is
// meant.
#include "inspect/shifted_clocks.hpp"

#include <dlfcn.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <threads.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdint>

namespace evloom::inspect {

std::atomic<double> evloom_clock_shift;

namespace {

constexpr long second_ns = 1'000'000'000;
// A loop can jump to a timer that is further off than time_t reaches.
constexpr double greatest_shift_seconds = 1e15;

void* find_next(const char* name) {
#if !__GLIBC_PREREQ(2, 36)
  // Before 2.36, RTLD_NEXT gives a function's oldest version, and some of those have another ABI.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.3.2"})
    if (void* function = dlvsym(RTLD_NEXT, name, version)) return function;
#endif
  return dlsym(RTLD_NEXT, name);
}

// The function that `Replacement` hides. Other libraries' constructors may need it before ours run.
template <auto Replacement>
auto next(const char* name) {
  static constinit std::atomic<void*> found;
  if (!found.load(std::memory_order_relaxed)) found = find_next(name);
  return reinterpret_cast<decltype(Replacement)>(found.load(std::memory_order_relaxed));
}

#define EVLOOM_NEXT(function) next<&::function>(#function)

// The others measure CPU time, or belong to a device.
bool moves(long clock) {
  switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI:
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM: return true;
    default: return false;
  }
}

timespec shift() {
  const double seconds = std::min(evloom_clock_shift.load(), greatest_shift_seconds);
  const auto whole = static_cast<time_t>(seconds);
  return {whole, static_cast<long>((seconds - static_cast<double>(whole)) * 1e9)};
}

void advance(timespec& time) {
  const timespec amount = shift();
  const long nanoseconds = time.tv_nsec + amount.tv_nsec;
  time = {time.tv_sec + amount.tv_sec + nanoseconds / second_ns, nanoseconds % second_ns};
}

// What is invalid stays so, and zero, which disarms a timer, neither goes nor comes.
timespec on_real_clock(const timespec& deadline) {
  const bool is_valid =
      deadline.tv_sec >= 0 && deadline.tv_nsec >= 0 && deadline.tv_nsec < second_ns;
  if (!is_valid || (deadline.tv_sec == 0 && deadline.tv_nsec == 0)) return deadline;
  const timespec amount = shift();
  timespec real{deadline.tv_sec - amount.tv_sec, deadline.tv_nsec - amount.tv_nsec};
  if (real.tv_nsec < 0) real = {real.tv_sec - 1, real.tv_nsec + second_ns};
  const bool is_before_the_epoch = real.tv_sec < 0 || (real.tv_sec == 0 && real.tv_nsec == 0);
  return is_before_the_epoch ? timespec{0, 1} : real;
}

itimerspec on_real_clock(const itimerspec& setting) {
  return {setting.it_interval, on_real_clock(setting.it_value)};
}

// As a temporary among a call's arguments, it stands for the deadline on the kernel's clock.
template <class Time>
class real {
 public:
  explicit real(const Time* given, bool is_shifted = true) : pointer_(given) {
    if (!given || !is_shifted) return;
    converted_ = on_real_clock(*given);
    pointer_ = &converted_;
  }
  real(const real&) = delete;
  real& operator=(const real&) = delete;

  operator const Time*() const { return pointer_; }

 private:
  Time converted_{};
  const Time* pointer_;
};

// timer_settime is not told the clock, and a signal handler may call it. Each entry is a timer
// whose clock does not move, with its bits inverted since 0 is a timer too.
std::atomic<std::uintptr_t> unmoved_timers[1024];

std::uintptr_t entry_for(timer_t timer) { return ~reinterpret_cast<std::uintptr_t>(timer); }

bool replace_entry(std::uintptr_t old_entry, std::uintptr_t new_entry) {
  return std::ranges::any_of(unmoved_timers, [&](std::atomic<std::uintptr_t>& each) {
    std::uintptr_t expected = old_entry;
    return each == old_entry && each.compare_exchange_strong(expected, new_entry);
  });
}

bool timer_moves(timer_t timer) { return !replace_entry(entry_for(timer), entry_for(timer)); }

// The index of the argument that is an absolute timespec, or -1. libstdc++ waits for futures and
// semaphores by calling futex through syscall(), as does Rust for everything.
int deadline_argument(long number, const long (&arguments)[6]) {
  if (number == SYS_clock_nanosleep)
    return (arguments[1] & TIMER_ABSTIME) && moves(static_cast<int>(arguments[0])) ? 2 : -1;
#ifdef SYS_futex_waitv
  if (number == SYS_futex_waitv) return 3;
#endif
  if (number != SYS_futex) return -1;
  switch (static_cast<int>(arguments[1]) & FUTEX_CMD_MASK) {
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI:
#ifdef FUTEX_LOCK_PI2
    case FUTEX_LOCK_PI2:
#endif
      return 3;
    default: return -1;
  }
}

// dlsym is not safe in a signal handler, where these are.
[[gnu::constructor]] void find_signal_safe_functions() {
  EVLOOM_NEXT(clock_gettime);
  EVLOOM_NEXT(clock_nanosleep);
  EVLOOM_NEXT(gettimeofday);
  EVLOOM_NEXT(syscall);
  EVLOOM_NEXT(timer_settime);
  EVLOOM_NEXT(timerfd_settime);
}

}  // namespace

int evloom_read_real_clock(clockid_t clock, timespec* now) noexcept {
  return EVLOOM_NEXT(clock_gettime)(clock, now);
}

}  // namespace evloom::inspect

using namespace evloom::inspect;

#pragma GCC visibility push(default)
extern "C" {

int clock_gettime(clockid_t clock, timespec* now) noexcept {
  const int result = EVLOOM_NEXT(clock_gettime)(clock, now);
  if (result == 0 && moves(clock)) advance(*now);
  return result;
}

time_t time(time_t* copy) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (copy) *copy = now.tv_sec;
  return now.tv_sec;
}

int gettimeofday(timeval* now, void* zone) noexcept {
  // The header says that `now` is never null, but the system call allows it.
  timeval* volatile const wanted = now;
  timeval ignored{};
  if (zone && EVLOOM_NEXT(gettimeofday)(&ignored, zone) != 0) return -1;
  timespec exact{};
  clock_gettime(CLOCK_REALTIME, &exact);
  if (wanted) *wanted = {exact.tv_sec, exact.tv_nsec / 1000};
  return 0;
}

int timespec_get(timespec* now, int base) noexcept {
  if (base != TIME_UTC) return EVLOOM_NEXT(timespec_get)(now, base);
  return clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0;
}

int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  const bool is_shifted = (flags & TIMER_ABSTIME) && moves(clock);
  return EVLOOM_NEXT(clock_nanosleep)(clock, flags, real(time, is_shifted), left);
}

int timerfd_settime(int fd, int flags, const itimerspec* setting, itimerspec* old) noexcept {
  return EVLOOM_NEXT(timerfd_settime)(fd, flags, real(setting, flags & TFD_TIMER_ABSTIME), old);
}

int timer_create(clockid_t clock, sigevent* event, timer_t* timer) noexcept {
  if (EVLOOM_NEXT(timer_create)(clock, event, timer) != 0) return -1;
  // A forked child has the entries of its parent's timers, but not the timers.
  replace_entry(entry_for(*timer), 0);
  if (moves(clock) || replace_entry(0, entry_for(*timer))) return 0;
  timer_delete(*timer);
  errno = EAGAIN;
  return -1;
}

int timer_delete(timer_t timer) noexcept {
  replace_entry(entry_for(timer), 0);
  return EVLOOM_NEXT(timer_delete)(timer);
}

int timer_settime(timer_t timer, int flags, const itimerspec* setting, itimerspec* old) noexcept {
  const bool is_shifted = (flags & TIMER_ABSTIME) && timer_moves(timer);
  return EVLOOM_NEXT(timer_settime)(timer, flags, real(setting, is_shifted), old);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const timespec* deadline) {
  return EVLOOM_NEXT(pthread_cond_timedwait)(condition, mutex, real(deadline));
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  return EVLOOM_NEXT(pthread_cond_clockwait)(condition, mutex, clock, real(deadline));
}

int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_mutex_timedlock)(mutex, real(deadline));
}

int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                            const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_mutex_clocklock)(mutex, clock, real(deadline));
}

int pthread_rwlock_timedrdlock(pthread_rwlock_t* lock, const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_rwlock_timedrdlock)(lock, real(deadline));
}

int pthread_rwlock_timedwrlock(pthread_rwlock_t* lock, const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_rwlock_timedwrlock)(lock, real(deadline));
}

int pthread_rwlock_clockrdlock(pthread_rwlock_t* lock, clockid_t clock,
                               const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_rwlock_clockrdlock)(lock, clock, real(deadline));
}

int pthread_rwlock_clockwrlock(pthread_rwlock_t* lock, clockid_t clock,
                               const timespec* deadline) noexcept {
  return EVLOOM_NEXT(pthread_rwlock_clockwrlock)(lock, clock, real(deadline));
}

int pthread_timedjoin_np(pthread_t thread, void** result, const timespec* deadline) {
  return EVLOOM_NEXT(pthread_timedjoin_np)(thread, result, real(deadline));
}

int pthread_clockjoin_np(pthread_t thread, void** result, clockid_t clock,
                         const timespec* deadline) {
  return EVLOOM_NEXT(pthread_clockjoin_np)(thread, result, clock, real(deadline));
}

int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return EVLOOM_NEXT(sem_timedwait)(semaphore, real(deadline));
}

int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  return EVLOOM_NEXT(sem_clockwait)(semaphore, clock, real(deadline));
}

int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* deadline) {
  return EVLOOM_NEXT(cnd_timedwait)(condition, mutex, real(deadline));
}

int mtx_timedlock(mtx_t* mutex, const timespec* deadline) {
  return EVLOOM_NEXT(mtx_timedlock)(mutex, real(deadline));
}

int mq_timedsend(mqd_t queue, const char* message, size_t size, unsigned priority,
                 const timespec* deadline) {
  return EVLOOM_NEXT(mq_timedsend)(queue, message, size, priority, real(deadline));
}

ssize_t mq_timedreceive(mqd_t queue, char* message, size_t room, unsigned* priority,
                        const timespec* deadline) {
  return EVLOOM_NEXT(mq_timedreceive)(queue, message, room, priority, real(deadline));
}

// Like the C library's, it takes six arguments however many it was given.
long syscall(long number, ...) noexcept {
  long arguments[6];
  va_list given;
  va_start(given, number);
  for (long& each : arguments) each = va_arg(given, long);
  va_end(given);

  const int index = deadline_argument(number, arguments);
  const real deadline(index < 0 ? nullptr : reinterpret_cast<const timespec*>(arguments[index]));
  if (index >= 0) arguments[index] = reinterpret_cast<long>(static_cast<const timespec*>(deadline));
  const auto [first, second, third, fourth, fifth, sixth] = arguments;
  if (number == SYS_timerfd_settime)
    return timerfd_settime(static_cast<int>(first), static_cast<int>(second),
                           reinterpret_cast<const itimerspec*>(third),
                           reinterpret_cast<itimerspec*>(fourth));
  const long result = EVLOOM_NEXT(syscall)(number, first, second, third, fourth, fifth, sixth);
  if (number == SYS_clock_gettime && result == 0 && moves(static_cast<int>(first)))
    advance(*reinterpret_cast<timespec*>(second));
  return result;
}
}
#pragma GCC visibility pop
