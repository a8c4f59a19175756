#include "cli/verdict.hpp"

#include <sys/wait.h>

#include <csignal>

#include "cli/monitor.hpp"
#include "cli/session_file.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

// A check that could not have failed must not pass.
const char* why_stalls_may_be_missed(const inspect::session& shared) {
  if (shared.loops_created == 0) return "no loop was observed";
  if (shared.loops_without_slot != 0) return "some loops went unobserved";
  if (shared.flushes_done != shared.flushes_requested) return "the monitor does not answer";
  return nullptr;
}

bool has_loops_left(inspect::session& shared) {
  return std::ranges::any_of(shared.used_slots(), [](const inspect::loop_slot& slot) {
    return slot.state == inspect::slot_state::live && is_running(slot.loop.pid);
  });
}

}  // namespace

std::optional<int> judge_stalls(inspect::session& shared, int wait_status) {
  // SIGTERM is how a script stops a server that has done nothing wrong.
  const bool ended_well =
      WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGTERM : WEXITSTATUS(wait_status) == 0;
  if (shared.stalled) {
    say("--fail-on-stall: a callback held its loop for over " +
        format_duration_ns(shared.options.stall_ns));
    return ended_well ? std::optional(stall_status) : std::nullopt;
  }
  if (!ended_well) return std::nullopt;
  if (const char* cause = why_stalls_may_be_missed(shared)) {
    say(std::string("--fail-on-stall: cannot tell whether there was a stall, as ") + cause);
    return setup_status;
  }
  if (has_loops_left(shared))
    say("--fail-on-stall: the program has left a process running, whose later stalls do not count");
  return std::nullopt;
}

}  // namespace evloom::cli
