#include "saboteur.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "kit.hpp"

namespace evloom::saboteur {
namespace {

struct call {
  long number;
  const char* name;
  // What its man page lists for a shortage or an interruption, both of which pass.
  std::array<int, 4> errors;
};

#define CALL(name, ...)                \
  call {                               \
    SYS_##name, #name, { __VA_ARGS__ } \
  }

// clang-format off
constexpr std::array calls{
    CALL(socket, EMFILE, ENFILE, ENOBUFS), CALL(socketpair, EMFILE, ENFILE),
    CALL(bind, ENOMEM), CALL(listen, ENOMEM), CALL(connect, ENOBUFS, ENOMEM),
    CALL(accept4, EMFILE, ENOBUFS, ECONNABORTED, EINTR), CALL(shutdown, ENOBUFS),
    CALL(getsockname, ENOBUFS), CALL(getpeername, ENOBUFS),
    CALL(getsockopt, ENOMEM), CALL(setsockopt, ENOMEM),
    CALL(recvfrom, EINTR, ENOMEM), CALL(recvmsg, EINTR, ENOMEM), CALL(recvmmsg, EINTR, ENOMEM),
    CALL(sendto, EINTR, ENOBUFS), CALL(sendmsg, EINTR, ENOBUFS), CALL(sendmmsg, EINTR, ENOBUFS),
    CALL(read, EINTR), CALL(readv, EINTR, ENOMEM), CALL(pread64, EINTR, EIO),
    CALL(preadv2, EINTR, ENOMEM), CALL(writev, EINTR, ENOSPC), CALL(pwrite64, EINTR, ENOSPC),
    CALL(pwritev2, EINTR, ENOMEM), CALL(splice, ENOMEM, EINTR), CALL(sendfile, ENOMEM, EIO, EINTR),
    CALL(openat, EMFILE, ENOMEM, EINTR), CALL(newfstatat, ENOMEM), CALL(fstat, ENOMEM),
    CALL(statx, ENOMEM), CALL(fstatfs, ENOMEM), CALL(ftruncate, EINTR, EIO),
    CALL(openat2, EMFILE, ENOMEM, EINTR), CALL(truncate, EINTR, EIO), CALL(getdents64, EIO),
    CALL(fsync, EIO, ENOSPC, EINTR), CALL(fdatasync, EIO, ENOSPC, EINTR),
    CALL(epoll_create1, EMFILE, ENOMEM), CALL(epoll_ctl, ENOMEM, ENOSPC), CALL(epoll_pwait, EINTR),
    CALL(ppoll, EINTR, ENOMEM), CALL(eventfd2, EMFILE), CALL(timerfd_create, EMFILE),
    CALL(inotify_init1, EMFILE), CALL(inotify_add_watch, ENOSPC), CALL(pidfd_open, EMFILE, ENOMEM),
    CALL(io_uring_setup, ENOMEM, EMFILE, EPERM), CALL(io_uring_register, ENOMEM),
    CALL(io_uring_enter, EINTR, EAGAIN, EBUSY, ENOMEM),
#ifdef SYS_epoll_wait
    CALL(epoll_wait, EINTR), CALL(poll, EINTR, ENOMEM),
#endif
// The sanitizers make these calls too, and cannot bear their failure.
#ifndef EVLOOM_TEST_SANITIZED
    CALL(pipe2, EMFILE, ENFILE), CALL(write, EINTR), CALL(fcntl, EMFILE), CALL(mmap, ENOMEM),
    CALL(clone, EAGAIN, ENOMEM), CALL(clone3, EAGAIN, ENOMEM), CALL(close, EINTR, EIO),
#endif
};
// clang-format on

std::atomic<target> armed_for = target::allocation;
std::atomic<long> successes_left = 0;
std::atomic<long> failures_left = 0;
std::atomic<std::size_t> variant = 0;
std::atomic<int> truces = 0;
std::atomic<const char*> struck_name = nullptr;
std::atomic<int> struck_error = 0;
std::atomic<bool> struck_close = false;
std::array<std::atomic<bool>, 256> injected_errors{};
std::atomic<long> blocks = 0;

bool strikes(target kind, const char* name, int error) {
  if (kind != armed_for || truces != 0 || failures_left <= 0) return false;
  if (successes_left-- > 0 || failures_left-- <= 0) return false;
  injected_errors[error] = true;
  struck_error = error;
  struck_name = name;
  return true;
}

bool is_ours(const seccomp_notif& request) {
  return tgkill(getpid(), static_cast<pid_t>(request.pid), 0) == 0;
}

// Of fcntl's commands, only those that make a descriptor can fail. glibc ends the program if it
// cannot grow a thread's own heap, so of the mappings only stacks and rings are refused.
bool can_fail(const seccomp_data& made) {
  if (made.nr == SYS_fcntl) return made.args[1] == F_DUPFD || made.args[1] == F_DUPFD_CLOEXEC;
  if (made.nr == SYS_mmap) return (made.args[3] & (MAP_STACK | MAP_SHARED)) != 0;
  return true;
}

void answer(int listener) {
  seccomp_notif request{};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
  const call& made = *std::find_if(
      calls.begin(), calls.end(), [&](const call& each) { return each.number == request.data.nr; });
  const auto choices = std::find(made.errors.begin(), made.errors.end(), 0) - made.errors.begin();
  const int error = made.errors[variant % choices];
  seccomp_notif_resp reply{request.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  if (is_ours(request) && can_fail(request.data) &&
      strikes(target::system_call, made.name, error)) {
    // Linux frees the number whatever close returns.
    if (made.number == SYS_close) struck_close = close(static_cast<int>(request.data.args[0])) == 0;
    reply = {request.id, 0, -error, 0};
  }
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

void* allocate(std::size_t size, std::size_t alignment) noexcept {
  void* block = nullptr;
  if (strikes(target::allocation, "operator new", ENOMEM)) return nullptr;
  if (posix_memalign(&block, alignment, size) != 0) return nullptr;
  ++blocks;
  return block;
}

void* allocate_or_throw(std::size_t size, std::size_t alignment) {
  if (void* const block = allocate(size, alignment)) return block;
  throw std::bad_alloc();
}

void release(void* block) noexcept {
  blocks -= block != nullptr;
  std::free(block);
}

}  // namespace

void intercept_system_calls() {
  std::vector<sock_filter> steps{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const call& each : calls) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(each.number), 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog filter{static_cast<unsigned short>(steps.size()), steps.data()};

  // Started first, so that the filter does not cover it.
  static std::atomic<int> listener = -1;
  std::thread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    listener.wait(-1);
    for (;;) answer(listener);
  }).detach();
  need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  const long made =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
  if (made < 0) skip("seccomp cannot hand calls to a supervisor here");
  listener = static_cast<int>(made);
  listener.notify_one();
#ifdef EVLOOM_TEST_SANITIZED
  // The leak checker would stop the supervisor, and then wait for its answer. The sweep counts
  // blocks itself.
  std::atexit([] { _exit(::testing::Test::HasFailure() ? 1 : 0); });
#endif
}

void intercept_the_cores_allocations() {
  ev_set_allocator([](void* block, long size) noexcept -> void* {
    if (size == 0) return release(block), nullptr;
    if (strikes(target::allocation, "the core's realloc", ENOMEM)) return nullptr;
    blocks += block == nullptr;
    return std::realloc(block, size);
  });
}

void arm(const plan& attempt) {
  for (std::atomic<bool>& each : injected_errors) each = false;
  struck_name = nullptr;
  struck_close = false;
  armed_for = attempt.kind;
  variant = attempt.variant;
  successes_left = attempt.successes;
  failures_left = attempt.failures;
}

void disarm() { failures_left = 0; }
bool has_struck() { return struck_name != nullptr; }
bool has_struck_a_close() { return struck_close; }
bool injected(int error) { return error > 0 && error < 256 && injected_errors[error]; }
long live_blocks() { return blocks; }

std::string last_strike() {
  if (!has_struck()) return "nothing failed";
  return std::string(struck_name) + " failed with " + strerrorname_np(struck_error);
}

truce::truce() noexcept { ++truces; }
truce::~truce() { --truces; }

}  // namespace evloom::saboteur

using evloom::saboteur::allocate;
using evloom::saboteur::allocate_or_throw;
using evloom::saboteur::release;
constexpr std::size_t usual_alignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__;

// The array forms call these, or else are a sanitizer's, which pair with each other.
void* operator new(std::size_t size) { return allocate_or_throw(size, usual_alignment); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate_or_throw(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return allocate(size, usual_alignment);
}
void* operator new(std::size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t) noexcept { release(block); }
void operator delete(void* block, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { release(block); }
