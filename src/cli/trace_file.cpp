#include "cli/trace_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "cli/monitor.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

// Any number of writers can share a terminal or /dev/null.
bool would_mix(int fd, int other_fd) {
  struct stat file {};
  struct stat other {};
  return fstat(fd, &file) == 0 && fstat(other_fd, &other) == 0 && !S_ISCHR(file.st_mode) &&
         file.st_dev == other.st_dev && file.st_ino == other.st_ino;
}

// Finds a full disk or device, and writes nothing.
bool has_room(int fd) {
  return (write(fd, "", 0) == 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 1) == 0) ||
         (errno != ENOSPC && errno != EDQUOT && errno != EBADF);
}

}  // namespace

trace_file trace_file::open(const std::string& path) {
  trace_file file;
  struct stat status {};
  if (path == "-") {
    file.fd = descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else {
    if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) file.new_path = path;
    file.fd = descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    file.replaces_content =
        file.fd && fstat(file.fd.get(), &status) == 0 && S_ISREG(status.st_mode);
  }
  // Were a standard stream closed, the file would take its place.
  if (file.fd) file.fd = descriptor(fcntl(file.fd.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const bool writable = file.fd && has_room(file.fd.get());
  if (!writable || would_mix(file.fd.get(), STDERR_FILENO)) {
    const std::string cause = writable ? "standard error goes there too" : std::strerror(errno);
    file.remove_if_new();
    throw failure("cannot write the trace to '" + path + "': " + cause, setup_status);
  }
  if (would_mix(file.fd.get(), STDOUT_FILENO) && dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    close(STDOUT_FILENO);
  return file;
}

void trace_file::remove_if_new() const {
  if (!new_path.empty()) unlink(new_path.c_str());
}

}  // namespace evloom::cli
