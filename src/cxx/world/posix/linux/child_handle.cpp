#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "world/posix/linux/clone.hpp"
#include "world/seam.hpp"

// glibc's other name for clone. ThreadSanitizer intercepts the usual one, and takes it for a fork.
extern "C" int plain_clone(int (*body)(void*), void* stack, int flags, void* argument,
                           ...) __asm__("__clone");

namespace evloom::detail {
namespace {

// The first version of the kernel's struct pidfd_info. Its exit_code came with Linux 6.15.
struct pidfd_facts {
  std::uint64_t mask;
  std::uint64_t cgroup;
  std::array<std::uint32_t, 11> identities;
  std::int32_t wait_status;
};
constexpr unsigned long pidfd_get_info = _IOWR(0xFF, 11, pidfd_facts);
constexpr std::uint64_t pidfd_info_exit = 1U << 3;

// P_PIDFD, of Linux 5.4.
constexpr int by_pidfd = 3;

// pthread_sigmask would leave out the two signals that glibc keeps for itself.
void swap_signal_mask(sigset_t& mask) noexcept {
  const sigset_t wanted = mask;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &wanted, &mask, NSIG / 8);
}

child_report ask_pidfd(int pidfd) noexcept {
  pidfd_facts facts{};
  facts.mask = pidfd_info_exit;
  if (pidfd < 0 || ::ioctl(pidfd, pidfd_get_info, &facts) != 0) return {child_phase::lost};
  if ((facts.mask & pidfd_info_exit) == 0) return {child_phase::leaving};
  return {child_phase::reaped, decode_wait_status(facts.wait_status)};
}

}  // namespace

result<child_handle> clone_child(int (*body)(void*), void* argument, int flags) noexcept {
  // Room for the dynamic linker, which saves every vector register when it binds a symbol.
  constexpr std::size_t stack_bytes = 32 << 10;
  alignas(64) std::array<std::byte, stack_bytes> stack;
  sigset_t mask;
  std::fill_n(reinterpret_cast<unsigned char*>(&mask), sizeof mask, 0xFF);
  swap_signal_mask(mask);
  // Before Linux 5.2 CLONE_PIDFD is ignored, and this stays as it is.
  int pidfd = -1;
  const pid_t id = plain_clone(body, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | flags,
                               argument, &pidfd);
  const std::error_code error = system_error_code();
  swap_signal_mask(mask);
  if (id < 0) return error;
  return child_handle(id, private_fd(pidfd));
}

// Linux 6.13 and 6.14 know the ioctl but keep no status, so only a trial can tell. A child that
// ends with no signal is neither announced to the program nor found by its waitpid.
bool kernel_keeps_statuses() noexcept {
  const auto end_at_once = [](void*) { return 0; };
  const result<child_handle> trial = clone_child(end_at_once, nullptr, CLONE_PIDFD);
  if (!trial) return false;
  (void)trial->ask(__WALL);
  return ask_pidfd(trial->pidfd()).phase == child_phase::reaped;
}

child_report child_handle::ask(int options) const noexcept {
  siginfo_t info{};
  const auto wait_by = [&](int type, int name) {
    while (::syscall(SYS_waitid, type, name, &info, WEXITED | options, nullptr) != 0) {
      if (errno != EINTR) return errno;
    }
    return 0;
  };
  int error = pidfd_.is_open() ? wait_by(by_pidfd, pidfd()) : EBADF;
  if (error != 0 && error != ECHILD) error = wait_by(P_PID, id_);
  if (error != 0) return ask_pidfd(pidfd());
  return decode_wait_info(info, options);
}

int child_handle::send(int signal) const noexcept {
  if (pidfd_.is_open()) {
    if (::syscall(SYS_pidfd_send_signal, pidfd(), signal, nullptr, 0) == 0) return 0;
    if (errno == ESRCH) return -1;
  }
  return ::kill(id_, signal);
}

}  // namespace evloom::detail
