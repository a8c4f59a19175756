#include "cli/stall_watch.hpp"

#include <thread>

#include "cli/session_file.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

using namespace inspect;

constexpr std::uint64_t shortest_period_ns = millisecond_ns;
// A callback that has returned keeps its samples for its report, until this many later ones have.
constexpr std::size_t most_ended_suspects = 64;
constexpr int sampler_patience_ms = 20;
constexpr int most_sampler_waits = 25;

}  // namespace

stall_watch::stall_watch(session& shared) : shared_(shared), limit_ns_(shared.options.stall_ns) {
  std::thread([this] {
    for (;;) {
      const std::chrono::nanoseconds next(look_at_loops());
      std::this_thread::sleep_for(next - std::chrono::nanoseconds(now_ns()));
    }
  }).detach();
}

// The first look comes before the limit, so that a callback which barely passes it has a stack.
// The second comes at the limit, and each further one when the time has grown by half.
std::uint64_t stall_watch::look_at_loops() {
  const std::lock_guard locked(lock_);
  const std::uint64_t period_ns = std::max(limit_ns_ / 5 * 4, shortest_period_ns);
  std::uint64_t next_ns = now_ns() + period_ns;
  std::vector<const suspect*> running;
  for (const loop_slot& slot : shared_.used_slots()) {
    const std::uint64_t since_ns = slot.loop.calling_since_ns.get();
    if (slot.state != slot_state::live || since_ns == 0) continue;
    if (now_ns() < since_ns + limit_ns_ / 2) {
      next_ns = std::min(next_ns, since_ns + period_ns);
      continue;
    }
    suspect& call = find_or_add(slot.loop.id, since_ns);
    if (const std::uint64_t now = now_ns(); now >= call.next_look_ns) {
      look(slot.loop, call);
      const std::uint64_t held_ns = now - since_ns;
      call.next_look_ns = held_ns <= limit_ns_ ? since_ns + limit_ns_ + 1
                                               : now + std::max(held_ns / 2, shortest_period_ns);
    }
    next_ns = std::min(next_ns, call.next_look_ns);
    running.push_back(&call);
  }

  std::size_t ended = suspects_.size() - std::min(running.size(), suspects_.size());
  suspects_.remove_if([&](suspect& call) {
    if (std::find(running.begin(), running.end(), &call) != running.end()) return false;
    collect_from_sampler(call, 0);
    call.sampler.reset();
    return ended-- > most_ended_suspects;
  });
  return next_ns;
}

stall_watch::suspect* stall_watch::find(std::uint32_t loop_id, std::uint64_t since_ns) {
  for (suspect& call : suspects_)
    if (call.loop_id == loop_id && call.since_ns == since_ns) return &call;
  return nullptr;
}

stall_watch::suspect& stall_watch::find_or_add(std::uint32_t loop_id, std::uint64_t since_ns) {
  if (suspect* known = find(loop_id, since_ns)) return *known;
  suspect& added = suspects_.emplace_back();
  added.loop_id = loop_id;
  added.since_ns = since_ns;
  return added;
}

void stall_watch::look(const loop_record& loop, suspect& call) {
  collect_from_sampler(call, 0);
  const pid_t pid = loop.pid;
  const pid_t thread = loop.thread;
  const std::uint64_t now = now_ns();
  std::optional<std::string> maps = maps_in_own_session(pid);
  if (!maps || loop.calling_since_ns.get() != call.since_ns) return;
  call.held_ns = now - call.since_ns;

  thread_sample sample = sample_sleeping_thread(pid, thread, std::move(*maps));
  if (sample.activity == thread_activity::running) {
    try {
      if (!call.sampler) call.sampler.emplace(thread);
      call.maps_for_sampler = std::move(sample.maps);
      return;
    } catch (const failure& refusal) {
      sample.obstacle = refusal.what();
    }
  }
  call.sampler.reset();
  if (loop.calling_since_ns.get() == call.since_ns) call.samples.push_back(std::move(sample));
}

void stall_watch::collect_from_sampler(suspect& call, int patience_ms) {
  std::optional<thread_sample> sample;
  if (call.sampler) sample = call.sampler->take(patience_ms);
  if (!sample) return;
  sample->maps = std::move(call.maps_for_sampler);
  call.samples.push_back(std::move(*sample));
  call.sampler.reset();
}

std::vector<thread_sample> stall_watch::samples(const loop_record& loop, std::uint64_t since_ns,
                                                std::uint64_t end_ns) {
  const std::lock_guard locked(lock_);
  suspect* call = find(loop.id, since_ns);
  if (!call) return {};
  collect_from_sampler(*call, 0);
  std::vector<thread_sample> taken = call->samples;
  std::erase_if(taken, [&](const thread_sample& each) { return each.taken_ns > end_ns; });
  return taken;
}

void stall_watch::sample_now(const loop_record& loop, std::uint64_t since_ns) {
  // A thread that was running may go to sleep, or wait for a processor, before it is sampled.
  for (int waits = 0; waits < most_sampler_waits; ++waits) {
    const std::lock_guard locked(lock_);
    if (loop.calling_since_ns.get() != since_ns) return;
    suspect& call = find_or_add(loop.id, since_ns);
    look(loop, call);
    collect_from_sampler(call, sampler_patience_ms);
    if (!call.sampler) return;
  }
}

std::uint64_t stall_watch::held_ns(const loop_record& loop, std::uint64_t since_ns) {
  const std::lock_guard locked(lock_);
  const suspect* call = find(loop.id, since_ns);
  return call ? call->held_ns : 0;
}

}  // namespace evloom::cli
