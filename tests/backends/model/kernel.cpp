// Follows descriptors through fork, and through close, dup2 and fcntl, which it replaces for the
// whole process. It also replaces fstat and poll, to give the other kernels' answers.
#include "kernel.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>

namespace evloom::model {
namespace {

std::mutex kernel_mutex;

// Never destroyed, because descriptors are closed until the very end.
std::map<int, std::shared_ptr<kernel_object>>& objects() {
  static auto* const table = new std::map<int, std::shared_ptr<kernel_object>>;
  return *table;
}

void enter_child() {
  std::erase_if(objects(), [](const auto& entry) {
    entry.second->inherited = true;
    if (entry.second->survives_fork()) return false;
    close_unseen(entry.first);
    return true;
  });
  kernel_mutex.unlock();
}

[[gnu::constructor]] void follow_forks() {
  pthread_atfork([] { kernel_mutex.lock(); }, [] { kernel_mutex.unlock(); }, enter_child);
}

void before_close(int fd) {
  for (const auto& [number, object] : objects()) {
    if (!object->inherited) object->descriptor_closed(fd);
  }
  const auto closed = objects().extract(fd);
  if (!closed) return;
  closed.mapped()->handle = -1;
  for (const auto& [number, object] : objects()) {
    if (object == closed.mapped()) object->handle = number;
  }
}

int after_duplicate(int from, int duplicate) {
  if (auto object = duplicate < 0 ? nullptr : find_object(from)) objects()[duplicate] = object;
  return duplicate;
}

int real_fcntl(int fd, int command, void* argument) {
  return static_cast<int>(syscall(SYS_fcntl, fd, command, argument));
}

// What the other kernels say of an entry where Linux would say something else, or 0.
short own_answer(const pollfd& entry) {
  const auto lock = lock_kernel();
  if (const auto object = find_object(entry.fd))
    return static_cast<short>(object->has_silent_events() ? entry.events & POLLIN : 0);
  return control.poll_refuses_devices && S_ISCHR(real_status(entry.fd).st_mode) ? POLLNVAL : 0;
}

}  // namespace

int kernel_object::watch(int fd, unsigned events) const {
  epoll_event interest{};
  interest.events = events;
  interest.data.fd = fd;
  if (epoll_ctl(handle, events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, fd, &interest) == 0) return 0;
  if (!events) return 0;
  return epoll_ctl(handle, EPOLL_CTL_ADD, fd, &interest) == 0 ? 0 : errno;
}

std::vector<epoll_event> kernel_object::ready(size_t most) const {
  std::vector<epoll_event> events(most + 1);
  const int count = epoll_wait(handle, events.data(), static_cast<int>(events.size()), 0);
  events.resize(count < 0 ? 0 : count);
  return events;
}

int kernel_object::sleep(std::unique_lock<std::mutex>& lock, timespec* remaining) const {
  if (remaining && remaining->tv_sec == 0 && remaining->tv_nsec == 0) return ETIME;
  pollfd set{handle, POLLIN, 0};
  lock.unlock();
  // Unlike its libc wrapper, the system call leaves the remaining time in its argument. Tests may
  // have replaced the clock.
  const long count = syscall(SYS_ppoll, &set, 1, remaining, nullptr, 0);
  lock.lock();
  return count > 0 ? 0 : count == 0 ? ETIME : EINTR;
}

std::unique_lock<std::mutex> lock_kernel() { return std::unique_lock(kernel_mutex); }

int install(std::shared_ptr<kernel_object> object) {
  const int fd = object->handle = epoll_create1(0);
  if (fd >= 0) objects()[fd] = std::move(object);
  return fd;
}

std::shared_ptr<kernel_object> find_object(int fd) {
  const auto found = objects().find(fd);
  return found == objects().end() ? nullptr : found->second;
}

bool is_open(int fd) { return real_fcntl(fd, F_GETFD, nullptr) >= 0; }

struct stat real_status(int fd) {
  struct stat status {};
  fstatat(fd, "", &status, AT_EMPTY_PATH);
  return status;
}

int real_readiness(int fd, int events) {
  pollfd entry{fd, static_cast<short>(events), 0};
  timespec no_wait{};
  return syscall(SYS_ppoll, &entry, 1, &no_wait, nullptr, 0) > 0 ? entry.revents : 0;
}

bool is_unnamed_pipe(int fd) {
  struct statfs system {};
  return fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC;
}

void close_unseen(int fd) { syscall(SYS_close, fd); }

int fail(int errnum) {
  errno = errnum;
  return -1;
}

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "kernel model: a call broke the rule that %s\n", rule);
  std::abort();
}

void require_valid(const timespec* timeout) {
  // The upper limit is macOS's.
  require(!timeout || (timeout->tv_sec >= 0 && timeout->tv_sec <= 100'000'000 &&
                       timeout->tv_nsec >= 0 && timeout->tv_nsec < 1'000'000'000),
          "a timeout is within range");
}

extern "C" int close(int fd) {
  auto lock = lock_kernel();
  const bool is_modelled = find_object(fd) != nullptr;
  before_close(fd);
  // A socket that lingers holds up only its own thread.
  if (!is_modelled) lock.unlock();
  return static_cast<int>(syscall(SYS_close, fd));
}

extern "C" int dup2(int from, int to) noexcept {
  const auto lock = lock_kernel();
  if (!is_open(from)) return fail(EBADF);
  if (from == to) return to;
  before_close(to);
  return after_duplicate(from, dup3(from, to, 0));
}

// OpenBSD and NetBSD give no device or inode to a pipe (pipe_stat) or a queue (kqueue_stat), nor
// illumos an inode to a port (port_getattr). A pipe has the time of its creation, but by a clock
// that moves in ticks, so here all are born in one.
extern "C" int fstat(int fd, struct stat* status) noexcept {
  if (fd < 0) return fail(EBADF);
  if (fstatat(fd, "", status, AT_EMPTY_PATH) != 0) return -1;
  if (S_ISFIFO(status->st_mode) && is_unnamed_pipe(fd)) {
    *status = {};
    status->st_mode = S_IFIFO;
    status->st_ctim.tv_sec = 1;
    return 0;
  }
  const auto lock = lock_kernel();
  if (const auto object = find_object(fd)) {
    *status = {};
    status->st_mode = object->file_type();
  }
  return 0;
}

extern "C" int poll(pollfd* first, nfds_t count, int timeout) {
  static const auto real_poll = reinterpret_cast<decltype(&poll)>(dlsym(RTLD_NEXT, "poll"));
  const std::span entries(first, count);
  bool answered = false;
  for (const pollfd& entry : entries) answered |= own_answer(entry) != 0;
  int found = real_poll(first, count, answered ? 0 : timeout);
  if (found < 0 || !answered) return found;
  for (pollfd& entry : entries) {
    const short answer = own_answer(entry);
    if (!answer) continue;
    found += entry.revents == 0;
    entry.revents = answer;
  }
  return found;
}

extern "C" int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (command != F_DUPFD && command != F_DUPFD_CLOEXEC) return real_fcntl(fd, command, argument);
  const auto lock = lock_kernel();
  return after_duplicate(fd, real_fcntl(fd, command, argument));
}

}  // namespace evloom::model
