// Calls on open files.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <limits>

#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

constexpr auto largest_offset = static_cast<std::uint64_t>(std::numeric_limits<off_t>::max());

int flags_for(open_mode mode) noexcept {
  switch (mode) {
    case open_mode::write: return O_WRONLY | O_CREAT | O_TRUNC;
    case open_mode::append: return O_WRONLY | O_CREAT | O_APPEND;
    case open_mode::update: return O_RDWR | O_CREAT;
    case open_mode::create_new: return O_WRONLY | O_CREAT | O_EXCL;
    default: return O_RDONLY;
  }
}

// Linux 5.9 and 5.10 may answer RWF_NOWAIT with 0 before the end of the file.
bool is_at_end(int number, off_t offset) noexcept {
  struct stat status {};
  if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return (offset >= 0 ? offset : ::lseek(number, 0, SEEK_CUR)) >= status.st_size;
}

}  // namespace

opened posix_world::open_file(const std::string& path, open_mode mode,
                              mode_t permissions) noexcept {
  // Without O_NONBLOCK, a FIFO or a lease would hold a thread, and could not be cancelled.
  const int flags = flags_for(mode) | O_CLOEXEC | O_NOCTTY;
  const int number = TEMP_FAILURE_RETRY(::open(path.c_str(), flags | O_NONBLOCK, permissions));
  if (number < 0) return system_error_code();
  struct stat status {};
  if (::fstat(number, &status) != 0) return close_after_error(number);
  if (S_ISDIR(status.st_mode)) {
    ::close(number);
    return std::errc::is_a_directory;
  }
  if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) return adopt_stream(number);
  // A few file systems heed the flag, and would answer the pool with EAGAIN.
  if (::fcntl(number, F_SETFL, flags) != 0) return close_after_error(number);
  return own_number(number, medium::file, {.emptied = mode == open_mode::write});
}

outcome posix_world::read_file(descriptor_state& file, mutable_buffer buffer,
                               std::optional<std::uint64_t> offset, disk access) noexcept {
  if (offset > largest_offset) return -EINVAL;
  const off_t where = offset ? static_cast<off_t>(*offset) : -1;
  if (access == disk::may_wait) {
    return outcome_of(
        TEMP_FAILURE_RETRY(offset ? ::pread(file.number, buffer.data(), buffer.size(), where)
                                  : ::read(file.number, buffer.data(), buffer.size())));
  }
  // With O_DIRECT, RWF_NOWAIT still waits for the disk.
  if (file.traits.uncached) return -EAGAIN;
  const iovec whole{buffer.data(), buffer.size()};
  const ssize_t count = ::preadv2(file.number, &whole, 1, where, RWF_NOWAIT);
  return count > 0 || (count == 0 && is_at_end(file.number, where)) ? count : -EAGAIN;
}

outcome posix_world::sync(descriptor_state& file) noexcept {
  return outcome_of(TEMP_FAILURE_RETRY(::fsync(file.number)));
}

result<void> posix_world::seek(descriptor_state& file, std::uint64_t offset) noexcept {
  if (offset > largest_offset) return std::errc::value_too_large;
  if (::lseek(file.number, static_cast<off_t>(offset), SEEK_SET) < 0) return system_error_code();
  return {};
}

result<std::uint64_t> posix_world::size_of(descriptor_state& file) noexcept {
  struct stat status {};
  if (::fstat(file.number, &status) != 0) return system_error_code();
  return static_cast<std::uint64_t>(status.st_size);
}

}  // namespace evloom::detail
