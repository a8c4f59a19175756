#include "cli/backends.hpp"

#include <evx.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

struct backend {
  unsigned flag;
  const char* name;
  // Why a build would lack it.
  const char* absence;
};

constexpr backend backends[] = {
    {EVBACKEND_EPOLL, "epoll", "only Linux has it"},
    {EVBACKEND_IOURING, "io_uring", "this build was made without liburing"},
    {EVBACKEND_POLL, "poll", "this build was made without it"},
    {EVBACKEND_SELECT, "select", "this build was made without it"},
    {EVBACKEND_KQUEUE, "kqueue", "it needs macOS, a BSD, or a build with libkqueue"},
    {EVBACKEND_PORT, "port", "only illumos and Solaris have it"},
    {EVBACKEND_DEVPOLL, "devpoll", "evloom does not implement it; port takes its place"},
    {EVBACKEND_LINUXAIO, "linuxaio", "evloom does not implement it; io_uring takes its place"},
};

struct verdict {
  bool done;
  unsigned backend;
  char obstacle[256];
};

// In a child, since a sandbox may kill whoever calls io_uring_setup.
verdict try_loop(unsigned flags) {
  void* memory =
      mmap(nullptr, sizeof(verdict), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = memory == MAP_FAILED ? -1 : fork();
  if (child < 0) throw system_failure("cannot try a backend");
  auto& shared = *static_cast<verdict*>(memory);
  if (child == 0) {
    evx_set_error_cb([](struct ev_loop*, void*, int, const char*) {});
    unsetenv("EVLOOM_ABORT");
    if (struct ev_loop* loop = ev_loop_new(flags | EVFLAG_NOENV)) {
      shared.backend = ev_backend(loop);
      ev_loop_destroy(loop);
    } else {
      evx_last_error(nullptr, shared.obstacle, sizeof shared.obstacle);
    }
    shared.done = true;
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  verdict result = shared;
  munmap(memory, sizeof(verdict));
  if (!result.done)
    std::snprintf(result.obstacle, sizeof result.obstacle, "trying it killed the process (%s)",
                  strsignal(WTERMSIG(status)));
  return result;
}

// Empty if it works.
std::string obstacle_to(const backend& candidate) {
  if (!(ev_supported_backends() & candidate.flag)) return candidate.absence;
  const verdict result = try_loop(candidate.flag);
  return result.backend == candidate.flag ? "" : result.obstacle;
}

std::string plain_name(const std::string& text) {
  std::string name = trimmed_lower_case(text);
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  constexpr std::string_view prefix = "evbackend";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

}  // namespace

const char* backend_name(unsigned flag) {
  for (const backend& candidate : backends)
    if (candidate.flag == flag) return candidate.name;
  return "unknown";
}

unsigned working_backend(const std::string& text) {
  const std::string name = plain_name(text);
  const bool numeric = text.find('-') == std::string::npos && name.find_first_of("0123456789") == 0;
  const std::uint64_t flag = numeric ? parse_number("--backend", text) : 0;
  std::string choices;
  for (const backend& candidate : backends) {
    if (ev_supported_backends() & candidate.flag)
      choices += (choices.empty() ? "" : ", ") + std::string(candidate.name);
    if (candidate.flag != flag && plain_name(candidate.name) != name) continue;
    const std::string obstacle = obstacle_to(candidate);
    if (obstacle.empty()) return candidate.flag;
    throw failure(format("--backend: %s does not work here: %s", candidate.name, obstacle.c_str()),
                  usage_status);
  }
  throw failure("--backend: there is no backend '" + text + "'; this build has " + choices,
                usage_status);
}

void show_info() {
  utsname system{};
  uname(&system);
  print({{{format("evloom %s", evx_version()), style::strong},
          format(", with the interface of libev %d.%d", ev_version_major(), ev_version_minor())},
         {format("Kernel:  %s %s on %s", system.sysname, system.release, system.machine)},
         {"Library: " + real_path(library_folder() + "/../libev.so.4")},
         {}});

  const unsigned preferred = try_loop(EVFLAG_AUTO).backend;
  std::vector<line> rows;
  for (const backend& candidate : backends) {
    const std::string obstacle = obstacle_to(candidate);
    rows.push_back({candidate.name, obstacle.empty() ? span("yes", style::good) : span("no"),
                    candidate.flag == preferred ? "the default" : obstacle});
  }
  print(lay_out({{"BACKEND"}, {"WORKS"}, {"NOTE"}}, rows));
}

}  // namespace evloom::cli
