// Calls on paths.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "world/posix/file_status.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

struct listing_closer {
  void operator()(DIR* listing) const noexcept { ::closedir(listing); }
};

// Some file systems leave the type out of their listings.
file_system::type type_in(DIR* listing, const dirent& listed) noexcept {
  if (listed.d_type != DT_UNKNOWN) return type_of(DTTOIF(listed.d_type));
  struct stat found {};
  const int folder = dirfd(listing);
  if (folder < 0 || ::fstatat(folder, listed.d_name, &found, AT_SYMLINK_NOFOLLOW) != 0) {
    return file_system::type::other;
  }
  return type_of(found.st_mode);
}

DIR* open_listing(const std::string& path) noexcept {
  for (;;) {
    DIR* const made = ::opendir(path.c_str());
    if (made != nullptr || errno != EINTR) return made;
  }
}

}  // namespace

result<file_system::status> posix_world::stat(const std::string& path, disk access) noexcept {
  if (access == disk::may_wait) {
    struct stat found {};
    if (::stat(path.c_str(), &found) != 0) return system_error_code();
    return describe(found);
  }
  // No stat call can be told not to wait. O_PATH opens no device, and its close drops no lock.
  const outcome number = open_cached(path, open_for_lookup | O_CLOEXEC);
  if (number < 0) return as_status(number).error();
  const result<file_system::status> found = describe_open(static_cast<int>(number));
  ::close(static_cast<int>(number));
  return found;
}

outcome posix_world::truncate(const std::string& path, std::uint64_t size) noexcept {
  if (size > largest_offset) return -EFBIG;
  return uninterrupted([&] { return ::truncate(path.c_str(), static_cast<off_t>(size)); });
}

outcome posix_world::rename(const std::string& from, const std::string& to) noexcept {
  return outcome_of(::rename(from.c_str(), to.c_str()));
}

outcome posix_world::remove(const std::string& path) noexcept {
  return outcome_of(::remove(path.c_str()));
}

outcome posix_world::make_directory(const std::string& path, mode_t permissions) noexcept {
  return outcome_of(::mkdir(path.c_str(), permissions));
}

result<std::vector<file_system::entry>> posix_world::list(const std::string& path) {
  const std::unique_ptr<DIR, listing_closer> listing(open_listing(path));
  if (listing == nullptr) return system_error_code();
  std::vector<file_system::entry> entries;
  for (;;) {
    errno = 0;
    const dirent* const listed = ::readdir(listing.get());
    if (listed == nullptr) break;
    const std::string_view name = listed->d_name;
    if (name == "." || name == "..") continue;
    entries.push_back({std::string(name), type_in(listing.get(), *listed)});
  }
  if (errno != 0) return system_error_code();
  return entries;
}

}  // namespace evloom::detail
