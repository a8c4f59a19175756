// Opening files and directories.
#include <fcntl.h>
#include <unistd.h>

#include "world/posix/file_status.hpp"
#include "world/posix/path_lookup.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// Without O_NONBLOCK, a FIFO or a lease would hold a thread, and could not be cancelled.
constexpr int common_flags = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

int flags_for(open_mode mode) noexcept {
  switch (mode) {
    case open_mode::write: return O_WRONLY | O_CREAT | O_TRUNC;
    case open_mode::append: return O_WRONLY | O_CREAT | O_APPEND;
    case open_mode::update: return O_RDWR | O_CREAT;
    case open_mode::create_new: return O_WRONLY | O_CREAT | O_EXCL;
    default: return O_RDONLY;
  }
}

opened refuse(int number, std::error_code reason) noexcept {
  ::close(number);
  return reason;
}

opened own_file(int number, open_mode mode) noexcept {
  // A few file systems heed O_NONBLOCK, and would answer the pool with EAGAIN.
  if (::fcntl(number, F_SETFL, flags_for(mode)) != 0) return close_after_error(number);
  return own_number(number, medium::file, {.emptied = mode == open_mode::write});
}

}  // namespace

opened posix_world::open_file(const std::string& path, open_mode mode, mode_t permissions,
                              disk access) noexcept {
  const int flags = flags_for(mode) | common_flags;
  outcome made = -EAGAIN;
  if (access == disk::may_wait) {
    made = uninterrupted([&] { return ::open(path.c_str(), flags, permissions); });
  } else if (mode == open_mode::read) {
    made = open_cached(path, flags);
  }
  if (made < 0) return as_status(made).error();
  const auto number = static_cast<int>(made);
  struct stat found {};
  if (::fstat(number, &found) != 0) return close_after_error(number);
  if (S_ISDIR(found.st_mode)) return refuse(number, system_error_code(EISDIR));
  if (!S_ISREG(found.st_mode) && !S_ISBLK(found.st_mode)) return adopt_stream(number);
  return own_file(number, mode);
}

opened posix_world::open_beneath(const descriptor_state& directory, const std::string& path,
                                 disk access, file_system::status& found) noexcept {
  const outcome made = open_confined(directory.number, path, O_RDONLY | common_flags, access);
  if (made == -EXDEV) return errc::outside_directory;
  // A socket, which is EOPNOTSUPP outside Linux, or a device that is not there.
  if (made == -ENXIO || made == -EOPNOTSUPP) return errc::not_a_regular_file;
  if (made < 0) return as_status(made).error();
  const auto number = static_cast<int>(made);
  const result<file_system::status> described = describe_open(number);
  if (!described) return refuse(number, described.error());
  found = *described;
  if (found.kind == file_system::type::directory) return refuse(number, system_error_code(EISDIR));
  if (found.kind != file_system::type::file) return refuse(number, errc::not_a_regular_file);
  return own_file(number, open_mode::read);
}

opened posix_world::open_directory(const std::string& path) noexcept {
  const outcome made =
      uninterrupted([&] { return ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); });
  if (made < 0) return as_status(made).error();
  return own_number(static_cast<int>(made), medium::file);
}

}  // namespace evloom::detail
