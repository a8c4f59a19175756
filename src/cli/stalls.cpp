#include "cli/stalls.hpp"

#include <cinttypes>

#include "cli/session_file.hpp"
#include "cli/text.hpp"
#include "cli/watcher_text.hpp"
#include "inspect/watcher_types.hpp"

namespace evloom::cli {
namespace {

// A callback that returns within this much of the limit gets one line and not two.
constexpr std::uint64_t stuck_margin_ns = 250 * inspect::millisecond_ns;

}  // namespace

void stall_reporter::collect(inspect::loop_slot& slot, bool over) {
  slot.stalls.drain([&](const inspect::stall_record& stall) {
    shared_.stalled = true;
    report(slot, stall.watcher, "held the loop for " + format_duration_ns(stall.duration_ns),
           sampled(slot.loop, stall.since_ns, stall.since_ns + stall.duration_ns));
  });
  if (const std::uint64_t dropped = slot.stalls.take_dropped())
    say(format("stall: %" PRIu64 " more in loop %u came too fast to be named", dropped,
               slot.loop.id));

  const std::uint64_t now = inspect::now_ns();
  const std::optional<running_call> call = running_call_of(slot.loop);
  if (!call || call->since_ns > now) return;
  sighting& seen = running_[&slot];
  if (seen.since_ns != call->since_ns) seen = {call->since_ns};
  if (seen.reported) return;

  // The moment of a death is unknown, so only time seen before it counts.
  const std::uint64_t limit_ns = shared_.options.stall_ns;
  if (!over && now - call->since_ns > limit_ns && maps_in_own_session(slot.loop.pid))
    seen.held_ns = now - call->since_ns;
  seen.held_ns = std::max(seen.held_ns, watch_.held_ns(slot.loop, call->since_ns));
  if (seen.held_ns <= limit_ns) return;
  shared_.stalled = true;
  if (!over && seen.held_ns <= limit_ns + stuck_margin_ns) return;

  seen.reported = true;
  const std::string held = format_duration_ns(seen.held_ns);
  if (!over) watch_.sample_now(slot.loop, call->since_ns);
  sampled_stall stall = sampled(slot.loop, call->since_ns, inspect::now_ns());
  // What matters here is where it is now, or where it was last.
  if (!stall.samples.empty()) stall.samples.erase(stall.samples.begin(), stall.samples.end() - 1);
  report(slot, call->watcher,
         over ? "had held the loop for over " + held + " when the process ended"
              : "is still running after " + held,
         stall);
}

sampled_stall stall_reporter::sampled(const inspect::loop_record& loop, std::uint64_t since_ns,
                                      std::uint64_t end_ns) {
  return {loop.pid, since_ns, end_ns, watch_.samples(loop, since_ns, end_ns)};
}

void stall_reporter::report(const inspect::loop_slot& slot, const inspect::watcher_record& watcher,
                            const std::string& deed, const sampled_stall& stall) {
  const function_name& function = names_.function(slot, watcher.callback);
  std::string text = "stall: " + function.name;
  if (!function.file.empty()) text += " (" + function.place() + ')';

  text += ' ' + deed + "; ";
  const bool is_task = watcher.type == inspect::task_type;
  if (is_task) {
    text += task_step_text(watcher);
  } else {
    const std::string variable = names_.variable(slot, watcher.address);
    text += format("%s watcher ", inspect::watcher_type_name(watcher.type));
    text += variable.empty() ? format("0x%" PRIx64, watcher.address) : variable;
    if (const std::string detail = watcher_detail(watcher, false); !detail.empty())
      text += ", " + detail;
  }
  // No one step of such a stall was long enough to be looked at.
  const bool has_many_steps = is_task && watcher.events != 0;
  std::vector<std::string> lines;
  if (!has_many_steps) lines = stack_lines(stall, names_);
  lines.insert(lines.begin(), text + format("; loop %u of pid %d", slot.loop.id, slot.loop.pid));
  say_lines(lines);
}

}  // namespace evloom::cli
