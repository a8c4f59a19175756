#include "cli/session_file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <sstream>

#include "cli/text.hpp"

namespace evloom::cli {
namespace {

using inspect::session;

// A viewer may be started in the same breath as the program, which is given this long to get going.
constexpr std::uint64_t start_up_ns = 2 * inspect::second_ns;
constexpr useconds_t start_up_poll_us = 10'000;

// Once the main thread has ended, only the other threads show the mappings.
std::optional<std::string> read_maps(pid_t pid) {
  std::optional<std::string> maps = read_process_file(pid, "maps");
  // NOLINTNEXTLINE(clang-analyzer-unix.Errno): a close that succeeds leaves errno alone.
  if (maps ? !maps->empty() : errno != ESRCH && errno != ENOENT) return maps;
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir(format("/proc/%d/task", pid).c_str()),
                                                    closedir);
  while (const dirent* thread = threads ? readdir(threads.get()) : nullptr) {
    maps = read_process_file(pid, format("task/%s/maps", thread->d_name).c_str());
    if (maps && !maps->empty()) return maps;
  }
  return "";
}

// Empty if no session is mapped.
std::string session_path_in(const std::string& maps) {
  const std::string name = std::string(" ") + inspect::session_link_prefix;
  const std::size_t at = maps.find(name);
  if (at == std::string::npos) return "";
  char* dot = nullptr;
  const long monitor = std::strtol(maps.c_str() + at + name.size(), &dot, 10);
  const long number = *dot == '.' ? std::strtol(dot + 1, nullptr, 10) : -1;
  return public_path(static_cast<pid_t>(monitor), static_cast<int>(number));
}

bool is_starting_up(pid_t pid) {
  const std::string status = read_process_file(pid, "stat").value_or("");
  // The start time is the 20th field after the name, which may itself hold spaces.
  std::size_t at = status.rfind(')');
  for (int field = 0; field < 20 && at != std::string::npos; ++field) at = status.find(' ', at + 1);
  if (at == std::string::npos) return false;
  const std::uint64_t tick_ns = inspect::second_ns / sysconf(_SC_CLK_TCK);
  const std::uint64_t started_ns = std::strtoull(status.c_str() + at, nullptr, 10) * tick_ns;
  return inspect::now_ns(CLOCK_BOOTTIME) - started_ns < start_up_ns && is_running(pid);
}

bool has_run_a_loop(session& shared) {
  return std::ranges::any_of(shared.used_slots(), [](const inspect::loop_slot& slot) {
    return slot.state == inspect::slot_state::live && slot.loop.iterations.get() > 0;
  });
}

session* map(int fd, std::size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) throw system_failure("cannot map the shared memory");
  return static_cast<session*>(memory);
}

}  // namespace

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
  file.memory->monitor_pid = getpid();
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
  for (;; usleep(start_up_poll_us)) {
    const bool may_still_join = is_starting_up(pid);
    if (!is_running(pid)) throw failure(format("there is no process %d", pid));
    const std::optional<std::string> maps = read_maps(pid);
    if (!maps)
      throw system_failure(
          format("cannot inspect process %d, as only the user it runs as or root may", pid));

    if (const std::string path = session_path_in(*maps); !path.empty()) {
      session_file file = open(path);
      while (!has_run_a_loop(*file.memory) && is_starting_up(pid)) usleep(start_up_poll_us);
      return file;
    }
    if (!may_still_join)
      throw failure(format(
          "process %d was not started with 'evloom run', or the loader kept evloom out of it",
          pid));
  }
}

bool has_no_session(pid_t pid) {
  const std::optional<std::string> maps = read_maps(pid);
  return maps && !maps->empty() && session_path_in(*maps).empty();
}

std::optional<std::string> maps_in_own_session(pid_t pid) {
  std::optional<std::string> maps = read_maps(pid);
  if (!maps) return is_running(pid) ? std::optional("") : std::nullopt;
  if (!session_path_in(*maps).starts_with(format("/proc/%d/", getpid()))) return std::nullopt;
  return maps;
}

std::string other_libev_of(pid_t pid, const std::string& own_folder) {
  std::istringstream maps(read_maps(pid).value_or(""));
  for (std::string line; std::getline(maps, line);) {
    const std::size_t start = line.find('/');
    if (start == std::string::npos) continue;
    std::string path = line.substr(start);
    const std::string name = path.substr(path.rfind('/'));
    // Python's wheels carry copies with names like libev-1a2b3c4d.so.4.0.0.
    const bool is_libev = name.starts_with("/libev.so") || name.starts_with("/libev-");
    if (is_libev && !path.starts_with(own_folder + name)) return path;
  }
  return "";
}

bool is_running(pid_t pid) {
  if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH)) return false;
  const std::optional<std::string> status = read_process_file(pid, "status");
  // A main thread that has ended before the others shows as a zombie.
  return !status || status->find("\nState:\tZ") == std::string::npos ||
         status->find("\nThreads:\t1\n") == std::string::npos;
}

}  // namespace evloom::cli
