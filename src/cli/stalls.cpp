#include "cli/stalls.hpp"

#include <cinttypes>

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
    report(slot, stall.watcher, "held the loop for " + format_duration_ns(stall.duration_ns));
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
  if (!over) seen.held_ns = now - call->since_ns;
  if (seen.held_ns <= limit_ns_ + (over ? 0 : stuck_margin_ns)) return;
  seen.reported = true;
  const std::string held = format_duration_ns(seen.held_ns);
  report(slot, call->watcher,
         over ? "had held the loop for over " + held + " when the process ended"
              : "is still running after " + held);
}

void stall_reporter::report(const inspect::loop_slot& slot, const inspect::watcher_record& watcher,
                            const std::string& deed) {
  const function_name& function = names_.function(slot, watcher.callback);
  std::string text = "stall: " + function.name;
  if (!function.file.empty()) text += " (" + function.place() + ')';

  const std::string variable = names_.variable(slot, watcher.address);
  text += format(" %s; %s watcher ", deed.c_str(), inspect::watcher_type_name(watcher.type));
  text += variable.empty() ? format("0x%" PRIx64, watcher.address) : variable;
  if (const std::string detail = watcher_detail(watcher, false); !detail.empty())
    text += ", " + detail;
  say(text + format("; loop %u of pid %d", slot.loop.id, slot.loop.pid));
}

}  // namespace evloom::cli
