// From the kernel's description of a file to ours.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <limits>

#include "world/posix/spellings.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

inline constexpr auto largest_offset =
    static_cast<std::uint64_t>(std::numeric_limits<off_t>::max());

inline file_system::type type_of(mode_t mode) noexcept {
  if (S_ISREG(mode)) return file_system::type::file;
  if (S_ISDIR(mode)) return file_system::type::directory;
  return S_ISLNK(mode) ? file_system::type::link : file_system::type::other;
}

inline file_system::status describe(const struct stat& found) noexcept {
  // A file system can hold later times than 64 bits of nanoseconds can.
  constexpr std::int64_t latest_seconds = 9'000'000'000;
  const std::chrono::seconds seconds(
      std::clamp<std::int64_t>(time_modified(found).tv_sec, -latest_seconds, latest_seconds));
  const auto since_epoch = std::chrono::floor<std::chrono::system_clock::duration>(
      seconds + std::chrono::nanoseconds(time_modified(found).tv_nsec));
  return {.kind = type_of(found.st_mode),
          .permissions = static_cast<mode_t>(found.st_mode & 07777),
          .owner = found.st_uid,
          .group = found.st_gid,
          .size = static_cast<std::uint64_t>(found.st_size),
          .modified = std::chrono::system_clock::time_point(since_epoch),
          .device = static_cast<std::uint64_t>(found.st_dev),
          .inode = found.st_ino};
}

inline result<file_system::status> describe_open(int number) noexcept {
  struct stat found {};
  if (::fstat(number, &found) != 0) return system_error_code();
  return describe(found);
}

}  // namespace evloom::detail
