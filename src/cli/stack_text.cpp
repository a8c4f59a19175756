#include "cli/stack_text.hpp"

#include "cli/text.hpp"
#include "cli/unwind.hpp"

namespace evloom::cli {
namespace {

constexpr int most_frames_shown = 64;

struct finding {
  const thread_sample* sample;
  call_chain chain;
  std::uint64_t share_ns;
};

// A thread that computes is at another instruction of its innermost function each time.
bool is_same_place(const finding& one, const finding& other) {
  const std::vector<file_position>& ours = one.chain.frames;
  const std::vector<file_position>& theirs = other.chain.frames;
  if (one.sample->activity != other.sample->activity || ours.size() != theirs.size()) return false;
  for (std::size_t i = 1; i < ours.size(); ++i)
    if (ours[i].offset != theirs[i].offset) return false;
  return true;
}

// Each sample stands for the time that is nearer to it than to any other. The greatest comes first.
std::vector<finding> places_by_time(const sampled_stall& stall) {
  unwinder stacks(stall.pid);
  std::vector<finding> places;
  std::uint64_t from_ns = stall.since_ns;
  for (const thread_sample& sample : stall.samples) {
    const std::uint64_t until_ns = &sample == &stall.samples.back()
                                       ? stall.end_ns
                                       : (sample.taken_ns + (&sample + 1)->taken_ns) / 2;
    finding next{&sample, stacks.unwind(sample), until_ns - from_ns};
    from_ns = until_ns;
    const auto known = std::find_if(places.begin(), places.end(),
                                    [&](const finding& each) { return is_same_place(each, next); });
    if (known == places.end()) {
      places.push_back(std::move(next));
    } else {
      next.share_ns += known->share_ns;
      *known = std::move(next);
    }
  }
  std::sort(places.begin(), places.end(),
            [](const finding& one, const finding& other) { return one.share_ns > other.share_ns; });
  return places;
}

std::string heading(const thread_sample& sample, std::uint64_t since_ns) {
  std::string text = "  after " + format_duration_ns(sample.taken_ns - since_ns) + " it was ";
  text += sample.activity == thread_activity::running          ? "running"
          : sample.activity == thread_activity::in_system_call ? "blocked in a system call"
                                                               : "asleep or stopped";
  if (!sample.kernel_function.empty()) text += ", in the kernel's " + sample.kernel_function;
  return text + (sample.obstacle.empty() ? ":" : "; no stack: " + sample.obstacle);
}

std::string frame_text(const function_name& function) {
  if (!function.file.empty()) return function.name + " (" + function.place() + ')';
  const std::string module = file_name(function.module);
  return function.name.starts_with(module + '+') || module.empty()
             ? function.name
             : function.name + " (" + module + ')';
}

void add_frames(const call_chain& chain, pid_t pid, symbols& names,
                std::vector<std::string>& lines) {
  int shown = 0;
  for (const file_position& position : chain.frames) {
    for (const function_name& function : names.lines(position, pid)) {
      if (shown == most_frames_shown) {
        lines.emplace_back("    ... and further callers");
        return;
      }
      lines.push_back(format("    #%-2d ", shown++) + frame_text(function));
      if (function.name == "main") return;
    }
  }
  if (!chain.complete) lines.emplace_back("    ... its callers cannot be found");
}

}  // namespace

std::vector<std::string> stack_lines(const sampled_stall& stall, symbols& names) {
  if (stall.samples.empty()) return {"  no stack: none could be taken in time"};
  std::vector<std::string> lines;
  // If the main place has no stack, a lesser one's is better than none.
  for (const finding& place : places_by_time(stall)) {
    lines.push_back(heading(*place.sample, stall.since_ns));
    if (place.chain.frames.empty()) continue;
    add_frames(place.chain, stall.pid, names, lines);
    break;
  }
  return lines;
}

}  // namespace evloom::cli
