#pragma once

#include <string>
#include <vector>

#include "inspect/session.hpp"

namespace evloom::cli {

struct launch_request {
  inspect::settings options;
  // "-" is standard output.
  std::string trace_path;
  std::vector<std::string> command;
};

// This process becomes the program or, if it must stay as its parent, ends in the way that it does.
[[noreturn]] void launch(const launch_request& request);

void show_top(pid_t pid, std::uint64_t interval_ns, bool once, bool as_json);
void show_watchers(pid_t pid, bool as_json);
void show_tasks(pid_t pid, bool as_json, bool fold);
void show_metrics(pid_t pid);
void show_info();

// Holds the observer and a link to libev.so.4.
std::string library_folder();
// Empty if there is no such file.
std::string real_path(const std::string& path);

}  // namespace evloom::cli
