// Calls on open files.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "world/posix/file_status.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {

outcome posix_world::read_file(descriptor_state& file, mutable_buffer buffer,
                               std::optional<std::uint64_t> offset, disk access) noexcept {
  if (offset > largest_offset) return -EINVAL;
  const off_t where = offset ? static_cast<off_t>(*offset) : -1;
  if (access == disk::may_wait) {
    return uninterrupted([&] {
      return offset ? ::pread(file.number, buffer.data(), buffer.size(), where)
                    : ::read(file.number, buffer.data(), buffer.size());
    });
  }
  // With O_DIRECT, even a read that is told not to wait does.
  return file.traits.uncached ? -EAGAIN : read_cached(file.number, buffer, where);
}

result<void> posix_world::seek(descriptor_state& file, std::uint64_t offset) noexcept {
  if (offset > largest_offset) return std::errc::value_too_large;
  if (::lseek(file.number, static_cast<off_t>(offset), SEEK_SET) < 0) return system_error_code();
  return {};
}

result<file_system::status> posix_world::stat(descriptor_state& file) noexcept {
  return describe_open(file.number);
}

outcome posix_world::write_file(descriptor_state& file, const_buffer buffer,
                                std::uint64_t offset) noexcept {
  if (offset > largest_offset) return -EFBIG;
  // Linux would ignore the offset (pwrite(2), BUGS).
  const int flags = ::fcntl(file.number, F_GETFL);
  if (flags >= 0 && (flags & O_APPEND) != 0) return -EINVAL;
  return uninterrupted([&] {
    return ::pwrite(file.number, buffer.data(), buffer.size(), static_cast<off_t>(offset));
  });
}

outcome posix_world::truncate(descriptor_state& file, std::uint64_t size) noexcept {
  if (size > largest_offset) return -EFBIG;
  return uninterrupted([&] { return ::ftruncate(file.number, static_cast<off_t>(size)); });
}

outcome posix_world::sync(descriptor_state& file, sync_of what) noexcept {
  return uninterrupted([&] {
    return what == sync_of::data ? sync_data(file.number) : sync_everything(file.number);
  });
}

outcome posix_world::copy_access(descriptor_state& file, const file_system::status& from) noexcept {
  constexpr auto unchanged = static_cast<uid_t>(-1);
  mode_t permissions = from.permissions;
  // These bits would lend the caller's own identity instead.
  if (::fchown(file.number, unchanged, from.group) != 0) permissions &= ~S_ISGID;
  if (::fchown(file.number, from.owner, unchanged) != 0) permissions &= ~S_ISUID;
  return outcome_of(::fchmod(file.number, permissions));
}

}  // namespace evloom::detail
