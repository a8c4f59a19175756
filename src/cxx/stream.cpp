// Making streams of pipes, files and the program's own descriptors.
#include "evloom/stream.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <limits>

#include "engine.hpp"
#include "evloom/file.hpp"
#include "evloom/threads.hpp"

namespace evloom {
namespace {

using detail::medium;
using detail::system_error_code;

template <class Owner>
result<Owner> adopt_any(int number) noexcept {
  struct stat status {};
  const int flags = ::fcntl(number, F_GETFL);
  if (flags < 0) return system_error_code();
  if (::fstat(number, &status) != 0) {
    const std::error_code error = system_error_code();
    ::close(number);
    return error;
  }
  if (S_ISSOCK(status.st_mode)) return detail::own<Owner>(number, medium::socket);
  if (!S_ISFIFO(status.st_mode) && !S_ISCHR(status.st_mode) && (status.st_mode & S_IFMT) != 0) {
    return detail::own<Owner>(number, medium::file);
  }
  const result<detail::descriptor_state*> state = detail::own_descriptor(
      number, (flags & O_NONBLOCK) != 0 ? medium::pipe : medium::blocking_pipe);
  if (!state) return state.error();
  const int access = flags & O_ACCMODE;
  (*state)->reads_always_wait = S_ISFIFO(status.st_mode) && access == O_RDONLY;
  (*state)->never_ready = {access == O_WRONLY, access == O_RDONLY};
  return Owner(*state);
}

result<byte_stream> duplicate(int number) noexcept {
  const int copy = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) return system_error_code();
  return adopt_any<byte_stream>(copy);
}

int flags_for(open_mode mode) noexcept {
  switch (mode) {
    case open_mode::write: return O_WRONLY | O_CREAT | O_TRUNC;
    case open_mode::append: return O_WRONLY | O_CREAT | O_APPEND;
    case open_mode::update: return O_RDWR | O_CREAT;
    case open_mode::create_new: return O_WRONLY | O_CREAT | O_EXCL;
    default: return O_RDONLY;
  }
}

result<file> open_now(const std::string& path, open_mode mode, mode_t permissions) noexcept {
  // Without O_NONBLOCK, opening a FIFO would hold a thread until its other end came.
  const int flags = flags_for(mode) | O_CLOEXEC | O_NOCTTY;
  const int number = ::open(path.c_str(), flags | O_NONBLOCK, permissions);
  if (number < 0) return system_error_code();
  struct stat status {};
  if (::fstat(number, &status) == 0 && S_ISDIR(status.st_mode)) {
    ::close(number);
    return std::errc::is_a_directory;
  }
  // On a file the flag would make a ring answer EAGAIN instead of reading from the disk.
  if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) ::fcntl(number, F_SETFL, flags);
  return adopt_any<file>(number);
}

}  // namespace

result<byte_stream> byte_stream::adopt(int descriptor) noexcept {
  return adopt_any<byte_stream>(descriptor);
}

result<pipe_ends> make_pipe() noexcept {
  std::array<int, 2> numbers{};
  if (::pipe2(numbers.data(), O_CLOEXEC | O_NONBLOCK) != 0) return system_error_code();
  result<byte_stream> reader = detail::own<byte_stream>(numbers[0], medium::pipe);
  result<byte_stream> writer = detail::own<byte_stream>(numbers[1], medium::pipe);
  if (!reader || !writer) return std::errc::not_enough_memory;
  return pipe_ends{std::move(*reader), std::move(*writer)};
}

result<byte_stream> standard_input() noexcept { return duplicate(STDIN_FILENO); }
result<byte_stream> standard_output() noexcept { return duplicate(STDOUT_FILENO); }
result<byte_stream> standard_error() noexcept { return duplicate(STDERR_FILENO); }

task<result<file>> file::open(std::string path, open_mode mode, mode_t permissions) {
  if (path.find('\0') != std::string::npos) co_return std::errc::invalid_argument;
  co_return co_await in_thread(open_now, std::cref(path), mode, permissions);
}

result<file> file::adopt(int descriptor) noexcept { return adopt_any<file>(descriptor); }

result<void> file::seek(std::uint64_t offset) noexcept {
  if (!is_open()) return errc::closed;
  if (!state_->idle()) return errc::busy;
  if (offset > static_cast<std::uint64_t>(std::numeric_limits<off_t>::max()))
    return std::errc::value_too_large;
  if (::lseek(native(), static_cast<off_t>(offset), SEEK_SET) < 0) return system_error_code();
  return {};
}

result<std::uint64_t> file::size() const noexcept {
  if (!is_open()) return errc::closed;
  struct stat status {};
  if (::fstat(native(), &status) != 0) return system_error_code();
  return static_cast<std::uint64_t>(status.st_size);
}

}  // namespace evloom
