#include "world/posix/private_fd.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "world/posix/posix_world.hpp"

namespace evloom::detail {

private_fd::private_fd(int number) noexcept {
  if (number < 0) return;
  const int kept =
      number > STDERR_FILENO ? number : ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (kept != number) errno = close_after_error(number).value();
  if (kept < 0) return;
  struct stat status {};
  if (::fstat(kept, &status) != 0) {
    errno = close_after_error(kept).value();
    return;
  }
  number_ = kept;
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

private_fd::~private_fd() {
  if (is_intact()) ::close(number_);
}

bool private_fd::is_intact() const noexcept {
  struct stat status {};
  if (!is_open()) return false;
  if (::fstat(number_, &status) != 0) return errno != EBADF;
  return status.st_dev == device_ && status.st_ino == inode_;
}

}  // namespace evloom::detail
