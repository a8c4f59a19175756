// needs_ring COMMAND...: runs the command, or ends as a skipped test where there is no io_uring.
// It asks the kernel, so that a backend that fails to start is a failure and no reason to skip.
#include <ev.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr int skipped = 77;

bool kernel_gives_a_ring() {
#ifdef IORING_SETUP_DEFER_TASKRUN
  io_uring_params settings{};
  settings.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
  return syscall(SYS_io_uring_setup, 1, &settings) >= 0;
#else
  return false;
#endif
}

}  // namespace

int main(int count, char** words) {
  if (count < 2) {
    std::fputs("usage: needs_ring COMMAND...\n", stderr);
    return EXIT_FAILURE;
  }
  if (!(ev_supported_backends() & EVBACKEND_IOURING) || !kernel_gives_a_ring()) {
    std::puts("skipped: there is no io_uring in this build or this kernel");
    return skipped;
  }
  execvp(words[1], words + 1);
  std::perror(words[1]);
  return EXIT_FAILURE;
}
