// Samples the threads of callbacks that are on their way to a stall. It has a thread of its own,
// since a report can wait for long on debug information or on the reader of stderr.
#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "cli/thread_sample.hpp"
#include "inspect/session.hpp"

namespace evloom::cli {

// A callback is known by its loop, and by the time since which it has held that.
class stall_watch {
 public:
  // The thread lasts as long as the process, and so must this object.
  explicit stall_watch(inspect::session& shared);

  // Those taken until `end_ns`, oldest first.
  std::vector<thread_sample> samples(const inspect::loop_record& loop, std::uint64_t since_ns,
                                     std::uint64_t end_ns);
  // Adds one to them, if the callback is still running.
  void sample_now(const inspect::loop_record& loop, std::uint64_t since_ns);
  // For how long it was seen to run in a living process.
  std::uint64_t held_ns(const inspect::loop_record& loop, std::uint64_t since_ns);

 private:
  struct suspect {
    std::uint32_t loop_id = 0;
    std::uint64_t since_ns = 0;
    std::uint64_t next_look_ns = 0;
    std::uint64_t held_ns = 0;
    std::vector<thread_sample> samples;
    // While a running thread has yet to be sampled.
    std::optional<running_sampler> sampler;
    std::string maps_for_sampler;
  };

  // Returns when to do so again.
  std::uint64_t look_at_loops();
  suspect* find(std::uint32_t loop_id, std::uint64_t since_ns);
  suspect& find_or_add(std::uint32_t loop_id, std::uint64_t since_ns);
  static void look(const inspect::loop_record& loop, suspect& call);
  static void collect_from_sampler(suspect& call, int patience_ms);

  inspect::session& shared_;
  std::uint64_t limit_ns_;
  std::mutex lock_;
  std::list<suspect> suspects_;
};

}  // namespace evloom::cli
