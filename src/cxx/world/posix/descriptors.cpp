// Making and adopting descriptors other than sockets and files.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <new>

#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"

namespace evloom::detail {
namespace {

medium medium_of(int number, mode_t mode) noexcept {
  if (S_ISSOCK(mode)) return medium::socket;
  if (S_ISFIFO(mode)) return medium::pipe;
  // A terminal that has hung up answers every ioctl with EIO.
  if (S_ISCHR(mode))
    return ::isatty(number) == 1 || errno == EIO ? medium::terminal : medium::device;
  // An eventfd or the like has no type.
  return (mode & S_IFMT) == 0 ? medium::device : medium::file;
}

}  // namespace

opened own_number(int number, medium kind, descriptor_traits traits) noexcept {
  auto* const state = new (std::nothrow)
      descriptor_state{.home = &real_world(), .number = number, .kind = kind, .traits = traits};
  if (state != nullptr) return state;
  ::close(number);
  return std::errc::not_enough_memory;
}

opened_pair own_numbers(std::array<int, 2> numbers, medium kind) noexcept {
  const opened first = own_number(numbers[0], kind);
  const opened second = own_number(numbers[1], kind);
  if (first && second) return std::array{*first, *second};
  const descriptor survivor(first ? *first : second.value_or(nullptr));
  return std::errc::not_enough_memory;
}

std::error_code close_after_error(int number) noexcept {
  const std::error_code error = system_error_code();
  ::close(number);
  return error;
}

opened posix_world::adopt_stream(int number) noexcept {
  const int flags = ::fcntl(number, F_GETFL);
  if (flags < 0) return errno == EBADF ? system_error_code() : close_after_error(number);
  struct stat status {};
  if (::fstat(number, &status) != 0) return close_after_error(number);
  const medium kind = medium_of(number, status.st_mode);
  const int access = flags & O_ACCMODE;
  descriptor_traits traits;
  // Whoever shares a pipe or a terminal may clear the flag at any time, as many programs do.
  traits.may_block = (flags & O_NONBLOCK) == 0 || kind == medium::pipe || kind == medium::terminal;
  traits.never_readable = kind != medium::file && access == O_WRONLY;
  traits.never_writable = kind != medium::file && access == O_RDONLY;
  traits.reads_always_wait = kind == medium::pipe && access == O_RDONLY;
  traits.uncached = (flags & open_uncached) != 0;
  return own_number(number, kind, traits);
}

opened posix_world::duplicate_standard(int number) noexcept {
  const int copy = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) return system_error_code();
  return adopt_stream(copy);
}

opened posix_world::duplicate(const descriptor_state& original) noexcept {
  const int copy = ::fcntl(original.number, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return system_error_code();
  return own_number(copy, original.kind, original.traits);
}

opened_pair posix_world::open_pipe() noexcept {
  std::array<int, 2> numbers{};
  if (new_pipe(numbers, O_NONBLOCK) != 0) return system_error_code();
  return own_numbers(numbers, medium::pipe);
}

}  // namespace evloom::detail
