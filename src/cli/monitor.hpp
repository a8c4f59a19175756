// The monitor is a process beside the program. It owns the session's memory, reports stalls and
// writes the trace, so none of that slows the program or is lost with it. It is not the program's
// child, which a wait() would notice, and it ends when the program's last process does.
#pragma once

#include <string>

#include "cli/descriptor.hpp"
#include "inspect/session.hpp"

namespace evloom::cli {

// As for env and timeout: the command itself failed, and the program did not run.
inline constexpr int setup_status = 125;

struct monitor_request {
  inspect::settings options;
  std::string program_name;
  // The program's file does not show whether it uses libev, so say if no loop appears.
  bool use_is_unknown;
  std::string library_folder;
  descriptor trace;
  bool trace_replaces_content;
};

struct monitor_handle {
  inspect::session* memory;
  std::string session_path;
  // Another name for the library folder, with no special character in it.
  std::string folder_alias;
};

// The monitor takes the calling process to be the program's first.
monitor_handle start_monitor(monitor_request request);

}  // namespace evloom::cli
