// Lets a timer of an hour expire, and then checks the clocks and each way to wait for a deadline.
// It prints what is wrong. With the argument "real", the clocks are expected not to have moved.
#include <ev.h>
#include <fcntl.h>
#include <mqueue.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <future>
#include <string>
#include <thread>

namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using std::chrono::system_clock;

constexpr double hour = 3600;
constexpr double slack = 600;
constexpr double wait_seconds = 0.01;

bool failed;

void expect(bool holds, const char* what) {
  if (!holds) dprintf(STDOUT_FILENO, "wrong: %s\n", what);
  failed |= !holds;
}
#define EXPECT(condition) expect(condition, #condition)

double seconds(timespec time) { return static_cast<double>(time.tv_sec) + time.tv_nsec * 1e-9; }

template <class Clock>
double seconds_of() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

template <clockid_t Clock>
double by_id() {
  timespec now{};
  clock_gettime(Clock, &now);
  return seconds(now);
}

double by_gettimeofday() {
  timeval now{};
  gettimeofday(&now, nullptr);
  return seconds({now.tv_sec, now.tv_usec * 1000});
}

double by_timespec_get() {
  timespec now{};
  EXPECT(timespec_get(&now, TIME_UTC) == TIME_UTC);
  return seconds(now);
}

double by_syscall() {
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return seconds(now);
}

double by_time() { return static_cast<double>(time(nullptr)); }

enum class kind { wall, moving, still };

struct reading {
  const char* name;
  double (*read)();
  kind behaviour;
  double at_start = read();
};

#define READING(function, behaviour) \
  { #function, function, kind::behaviour }
// Read before main, as a library's constructor would.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const reading readings[] = {READING(by_id<CLOCK_REALTIME>, wall),
                            READING(by_gettimeofday, wall),
                            READING(by_timespec_get, wall),
                            READING(by_syscall, wall),
                            READING(seconds_of<system_clock>, wall),
                            READING(by_time, moving),
                            READING(seconds_of<steady_clock>, moving),
                            READING(by_id<CLOCK_REALTIME_COARSE>, moving),
                            READING(by_id<CLOCK_MONOTONIC>, moving),
                            READING(by_id<CLOCK_MONOTONIC_COARSE>, moving),
                            READING(by_id<CLOCK_MONOTONIC_RAW>, moving),
                            READING(by_id<CLOCK_BOOTTIME>, moving),
                            READING(by_id<CLOCK_TAI>, moving),
                            READING(by_id<CLOCK_PROCESS_CPUTIME_ID>, still),
                            READING(by_id<CLOCK_THREAD_CPUTIME_ID>, still)};

void check_clocks(double moved) {
  constexpr double rounding = 1e-5;
  for (const reading& each : readings) {
    const double before = ev_time();
    const double now = each.read();
    const double after = ev_time();
    const double expected = each.at_start + (each.behaviour == kind::still ? 0 : moved);
    expect(now > expected - 1 && now < expected + slack, each.name);
    if (each.behaviour == kind::wall && moved != 0)
      expect(before - rounding <= now && now <= after + rounding, each.name);
  }
}

void pass_an_hour() {
  ev_now_update(EV_DEFAULT);
  ev_timer timer;
  ev_timer_init(
      &timer, [](struct ev_loop*, ev_timer*, int) {}, hour, 0);
  ev_timer_start(EV_DEFAULT, &timer);
  ev_run(EV_DEFAULT, 0);
}

timespec soon(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  const long nanoseconds = time.tv_nsec + static_cast<long>(wait_seconds * 1e9);
  return {time.tv_sec + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

// A wait that has become an hour long shows as the last name that the test has read.
template <class Wait>
void check_wait(const char* name, clockid_t clock, Wait times_out) {
  dprintf(STDERR_FILENO, "%s\n", name);
  const timespec deadline = soon(clock);
  const bool timed_out = times_out(clock, &deadline);
  timespec now{};
  clock_gettime(clock, &now);
  expect(timed_out && seconds(now) >= seconds(deadline), name);
}
#define WAIT(id, condition) \
  check_wait(#condition, id, [&](clockid_t clock, const timespec* deadline) { return condition; })

bool timerfd_expires(clockid_t clock, const timespec* deadline) {
  const int fd = timerfd_create(clock, 0);
  const itimerspec setting{{}, *deadline};
  std::uint64_t count = 0;
  const bool expired = timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, nullptr) == 0 &&
                       read(fd, &count, sizeof count) > 0;
  close(fd);
  return expired;
}

// The seconds that a POSIX timer has left just after it was set.
double timer_left(clockid_t clock, int flags, timespec time) {
  sigevent silent{};
  silent.sigev_notify = SIGEV_NONE;
  timer_t timer{};
  itimerspec setting{{}, time};
  EXPECT(timer_create(clock, &silent, &timer) == 0);
  EXPECT(timer_settime(timer, flags, &setting, nullptr) == 0);
  timer_gettime(timer, &setting);
  timer_delete(timer);
  return seconds(setting.it_value);
}

void check_timers() {
  WAIT(CLOCK_MONOTONIC, clock_nanosleep(clock, TIMER_ABSTIME, deadline, nullptr) == 0);
  WAIT(CLOCK_REALTIME, syscall(SYS_clock_nanosleep, clock, TIMER_ABSTIME, deadline, nullptr) == 0);
  WAIT(CLOCK_MONOTONIC, timerfd_expires(clock, deadline));
  WAIT(CLOCK_REALTIME, timerfd_expires(clock, deadline));
  const timespec long_ago{1, 0};
  EXPECT(timerfd_expires(CLOCK_MONOTONIC, &long_ago));
  const timespec invalid{1, -1};
  EXPECT(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &invalid, nullptr) == EINVAL);

  EXPECT(timer_left(CLOCK_MONOTONIC, TIMER_ABSTIME, soon(CLOCK_MONOTONIC)) < 1);
  EXPECT(timer_left(CLOCK_MONOTONIC, 0, {7200, 0}) > 2 * hour - slack);
  EXPECT(timer_left(CLOCK_PROCESS_CPUTIME_ID, TIMER_ABSTIME, {7200, 0}) > 2 * hour - slack);

  const int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
  const itimerspec disarmed{};
  std::uint64_t count = 0;
  EXPECT(timerfd_settime(fd, TFD_TIMER_ABSTIME, &disarmed, nullptr) == 0);
  usleep(1000);
  EXPECT(read(fd, &count, sizeof count) < 0);
  close(fd);
}

void check_conditions() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&mutex);
  WAIT(CLOCK_REALTIME, pthread_cond_timedwait(&never, &mutex, deadline) == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, pthread_cond_clockwait(&never, &mutex, clock, deadline) == ETIMEDOUT);
  pthread_mutex_unlock(&mutex);

  sem_t empty;
  sem_init(&empty, 0, 0);
  WAIT(CLOCK_REALTIME, sem_timedwait(&empty, deadline) < 0 && errno == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, sem_clockwait(&empty, clock, deadline) < 0 && errno == ETIMEDOUT);

  mtx_t plain;
  cnd_t unsignalled;
  mtx_init(&plain, mtx_timed);
  cnd_init(&unsignalled);
  mtx_lock(&plain);
  WAIT(CLOCK_REALTIME, cnd_timedwait(&unsignalled, &plain, deadline) == thrd_timedout);
  WAIT(CLOCK_REALTIME, mtx_timedlock(&plain, deadline) == thrd_timedout);
  mtx_unlock(&plain);

  std::promise<void> unkept;
  const std::future<void> future = unkept.get_future();
  WAIT(CLOCK_MONOTONIC, future.wait_for(10ms) == std::future_status::timeout);
  WAIT(CLOCK_REALTIME,
       future.wait_until(system_clock::now() + 10ms) == std::future_status::timeout);
}

void check_locks() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
  std::promise<void> taken;
  std::promise<void> done;
  std::thread holder([&] {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&shared);
    taken.set_value();
    done.get_future().wait();
    pthread_rwlock_unlock(&shared);
    pthread_mutex_unlock(&mutex);
  });
  taken.get_future().wait();
  WAIT(CLOCK_REALTIME, pthread_mutex_timedlock(&mutex, deadline) == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, pthread_mutex_clocklock(&mutex, clock, deadline) == ETIMEDOUT);
  WAIT(CLOCK_REALTIME, pthread_rwlock_timedrdlock(&shared, deadline) == ETIMEDOUT);
  WAIT(CLOCK_REALTIME, pthread_rwlock_timedwrlock(&shared, deadline) == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, pthread_rwlock_clockrdlock(&shared, clock, deadline) == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, pthread_rwlock_clockwrlock(&shared, clock, deadline) == ETIMEDOUT);
  const pthread_t thread = holder.native_handle();
  WAIT(CLOCK_REALTIME, pthread_timedjoin_np(thread, nullptr, deadline) == ETIMEDOUT);
  WAIT(CLOCK_MONOTONIC, pthread_clockjoin_np(thread, nullptr, clock, deadline) == ETIMEDOUT);
  done.set_value();
  holder.join();
}

void check_message_queue() {
  const std::string name = "/evloom-test-" + std::to_string(getpid());
  mq_attr one_byte{};
  one_byte.mq_maxmsg = one_byte.mq_msgsize = 1;
  const mqd_t queue = mq_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600, &one_byte);
  if (queue < 0) return perror("skipped: message queues");
  mq_unlink(name.c_str());
  char byte = 0;
  WAIT(CLOCK_REALTIME,
       mq_timedreceive(queue, &byte, 1, nullptr, deadline) < 0 && errno == ETIMEDOUT);
  mq_send(queue, &byte, 1, 0);
  WAIT(CLOCK_REALTIME, mq_timedsend(queue, &byte, 1, 0, deadline) < 0 && errno == ETIMEDOUT);
  mq_close(queue);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the test then fails, as it should.
int main(int count, char** words) {
  const double step = count > 1 && std::string(words[1]) == "real" ? 0 : hour;
  pass_an_hour();
  check_clocks(step);
  if (step != 0) EXPECT(by_id<CLOCK_REALTIME>() - ev_now(EV_DEFAULT) < slack);
  std::thread(check_clocks, step).join();
  check_timers();
  check_conditions();
  check_locks();
  check_message_queue();

  if (fork() == 0) {
    ev_loop_fork(EV_DEFAULT);
    check_clocks(step);
    pass_an_hour();
    check_clocks(2 * step);
    _exit(failed);
  }
  int status = 1;
  EXPECT(wait(&status) > 0 && status == 0);
  check_clocks(step);
  return failed;
}
