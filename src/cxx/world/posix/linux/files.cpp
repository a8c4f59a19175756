#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// Linux 5.9 and 5.10 may answer RWF_NOWAIT with 0 before the end of the file.
bool is_at_end(int number, off_t offset) noexcept {
  struct stat status {};
  if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return (offset >= 0 ? offset : ::lseek(number, 0, SEEK_CUR)) >= status.st_size;
}

// RESOLVE_CACHED, of Linux 5.12; openat2 itself came with 5.6.
constexpr std::uint64_t resolve_cached = 0x20;

outcome open_resolving(int directory, const std::string& path, int flags,
                       std::uint64_t resolve) noexcept {
  open_how how{};
  how.flags = static_cast<std::uint64_t>(flags);
  how.resolve = resolve;
  return uninterrupted(
      [&] { return ::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how); });
}

// Any other error may come from an old kernel or a sandbox, and so is left to the slow way.
outcome if_certain(outcome made) noexcept { return made >= 0 || made == -ENOENT ? made : -EAGAIN; }

}  // namespace

outcome read_cached(int file, mutable_buffer buffer, off_t offset) noexcept {
  const iovec whole{buffer.data(), buffer.size()};
  const ssize_t count = ::preadv2(file, &whole, 1, offset, RWF_NOWAIT);
  return count > 0 || (count == 0 && is_at_end(file, offset)) ? count : -EAGAIN;
}

outcome open_cached(const std::string& path, int flags) noexcept {
  return if_certain(open_resolving(AT_FDCWD, path, flags, resolve_cached));
}

outcome open_confined_by_kernel(int directory, const std::string& path, int flags,
                                disk access) noexcept {
  constexpr std::uint64_t beneath = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS;
  if (access == disk::cache_only) {
    return if_certain(open_resolving(directory, path, flags, beneath | resolve_cached));
  }
  // The kernel itself gives up on a ".." with EAGAIN if anything on the machine is renamed
  // meanwhile.
  const outcome made = open_resolving(directory, path, flags, beneath);
  return made == -ENOSYS || made == -EPERM || made == -EINVAL ? -EAGAIN : made;
}

// The kernel lists the locks and leases that a descriptor holds in its fdinfo.
bool may_hold_lock(int file) noexcept {
  std::array<char, 512> text{};
  std::snprintf(text.data(), text.size(), "/proc/thread-self/fdinfo/%d", file);
  const int info = ::open(text.data(), O_RDONLY | O_CLOEXEC);
  if (info < 0) return true;
  text.fill('\0');
  const ssize_t size = ::read(info, text.data(), text.size() - 1);
  ::close(info);
  return size < 0 || std::strstr(text.data(), "\nlock:") != nullptr;
}

}  // namespace evloom::detail
