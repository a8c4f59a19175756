#include "cli/session_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "cli/text.hpp"

namespace evloom::cli {
namespace {

using inspect::session;

// Nothing, with errno set, if it cannot be read.
std::optional<std::string> read_process_file(pid_t pid, const char* name) {
  const descriptor file(open(format("/proc/%d/%s", pid, name).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  char block[4096];
  for (;;) {
    const ssize_t count = read(file.get(), block, sizeof block);
    if (count < 0) return std::nullopt;
    if (count == 0) return text;
    text.append(block, count);
  }
}

session* map(int fd, std::size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) throw system_failure("cannot map the shared memory");
  return static_cast<session*>(memory);
}

}  // namespace

std::string public_path(pid_t pid, int fd) { return format("/proc/%d/fd/%d", pid, fd); }

session_file session_file::create(const inspect::settings& options) {
  // The memfd will get the lowest free number, which this finds.
  const int number = descriptor(::open("/", O_PATH)).get();
  const std::string name = format("evloom.%d.%d", getpid(), number);
  session_file file{descriptor(memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  const std::size_t size = session::size(options.trace);
  if (!file.fd || fchmod(file.fd.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file.fd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    throw system_failure(format("cannot create %zu MB of shared memory", size >> 20));
  file.memory = map(file.fd.get(), size);
  file.memory->options = options;
  file.memory->magic = inspect::session_magic;
  return file;
}

session_file session_file::open(const std::string& path) {
  char target[sizeof inspect::session_link_prefix] = {};
  if (readlink(path.c_str(), target, sizeof target - 1) < 0 && errno != ENOENT)
    throw system_failure("cannot open " + path);
  if (std::strcmp(target, inspect::session_link_prefix) != 0)
    throw failure("the program's monitor process is gone, so it can no longer be inspected");

  session_file file{descriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC))};
  struct stat status {};
  if (!file.fd || fstat(file.fd.get(), &status) != 0) throw system_failure("cannot open " + path);
  if (static_cast<std::size_t>(status.st_size) >= sizeof(session))
    file.memory = map(file.fd.get(), sizeof(session));
  if (!file.memory || file.memory->magic != inspect::session_magic)
    throw failure("the program was started by another version of evloom");
  return file;
}

session_file session_file::of_process(pid_t pid) {
  if (!is_running(pid)) throw failure(format("there is no process %d", pid));
  const std::optional<std::string> maps = read_process_file(pid, "maps");
  if (!maps)
    throw system_failure(
        format("cannot inspect process %d, as only the user it runs as or root may", pid));

  const std::string name = std::string(" ") + inspect::session_link_prefix;
  const std::size_t at = maps->find(name);
  if (at == std::string::npos)
    throw failure(format(
        "process %d was not started with 'evloom run', or the loader kept evloom out of it", pid));
  char* dot = nullptr;
  const long monitor = std::strtol(maps->c_str() + at + name.size(), &dot, 10);
  const long number = *dot == '.' ? std::strtol(dot + 1, nullptr, 10) : -1;
  return open(public_path(static_cast<pid_t>(monitor), static_cast<int>(number)));
}

bool is_running(pid_t pid) {
  if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH)) return false;
  const std::optional<std::string> status = read_process_file(pid, "status");
  // A main thread that has ended before the others shows as a zombie.
  return !status || status->find("\nState:\tZ") == std::string::npos ||
         status->find("\nThreads:\t1\n") == std::string::npos;
}

}  // namespace evloom::cli
