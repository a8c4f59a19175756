#pragma once

#include <optional>
#include <string>

#include "cli/descriptor.hpp"
#include "inspect/session.hpp"

namespace evloom::cli {

// The memfd that holds a session, and its mapping, which lasts as long as the process.
struct session_file {
  descriptor fd;
  inspect::session* memory = nullptr;

  // For the monitor: the file's name tells viewers which process holds it, and where.
  static session_file create(const inspect::settings& options);
  static session_file open(const std::string& path);
  // The session that a process has mapped. Waits for one that has only just started.
  static session_file of_process(pid_t pid);
};

// The path by which other processes reach one of this process's descriptors.
std::string public_path(pid_t pid, int fd);

// A file in /proc/PID. Nothing, with errno set, if it cannot be read.
std::optional<std::string> read_process_file(pid_t pid, const char* name);

// For the monitor: /proc/PID/maps, which is empty if the system keeps it secret. Nothing if the
// process is ending, or does not have this monitor's session mapped.
std::optional<std::string> maps_in_own_session(pid_t pid);

// False if that cannot be told.
bool has_no_session(pid_t pid);

// The path of a libev that the process has loaded from outside `own_folder`, or nothing.
std::string other_libev_of(pid_t pid, const std::string& own_folder);

// False for a zombie too.
bool is_running(pid_t pid);

}  // namespace evloom::cli
