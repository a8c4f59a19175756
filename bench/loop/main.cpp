// Runs one workload once, on the library that BENCH_LIBRARY names, and prints the outcome as JSON.

#include <exception>
#include <span>
#include <string>

#include "workloads/chain.hpp"
#include "workloads/descriptors.hpp"
#include "workloads/memory.hpp"
#include "workloads/timer_expiry.hpp"
#include "workloads/timer_resets.hpp"
#include "workloads/wakeups.hpp"

namespace bench {
namespace {

struct workload {
  const char* name;
  void (*run)(const settings&);
  const char* defaults;
};

constexpr workload workloads[] = {
    {"restart", timer_resets<true>, "timers=1000 mixed=1 batch=500"},
    {"again", timer_resets<false>, "timers=1000 mixed=0 batch=500"},
    {"longest", longest_iteration, "timers=1e6 batch=10000"},
    {"expiry", timer_expiry, "timers=1000 batch=100 crowd=0"},
    {"shared-deadline", shared_deadline, "timers=1000"},
    {"lateness", timer_lateness, "delay_us=100 spin_us=0"},
    {"spread", timer_spread, "timers=20000 span_ms=200"},
    {"chain", chain<direct_link>, "pairs=100 active=1 timeout_ms=60000"},
    {"toggle", chain<toggling_link>, "pairs=100 active=1 timeout_ms=60000"},
    {"tcp", short_connections, "together=1"},
    {"new-interest", new_interest, "pairs=250 batch=1 ready=0"},
    {"empty", empty_iteration, ""},
    {"round-trip", round_trip, "cores=2 spin_us=0"},
    {"one-of-many", one_wakeup_of_many, "watchers=10000 socket=0"},
    {"feed", feed_and_invoke, "batch=100"},
    {"loops", short_lived_loops, "wakeup=0"},
    {"timer-memory", timer_memory, "timers=1000"},
    {"connection-memory", connection_memory, "pairs=4500 full=1"},
    {"loop-memory", loop_memory, "loops=500"},
};

[[noreturn]] void run(std::span<char*> words) {
  std::string usage = "usage: WORKLOAD [NAME=NUMBER...] [seconds=1]\n";
  for (const workload& each : workloads) {
    if (!words.empty() && words[0] == std::string(each.name)) {
      const settings given(each.defaults + std::string(" seconds=1 turns=1"), words.subspan(1));
      raise_descriptor_limit();
      pin_to_core(0);
      lib::check_setup();
      each.run(given);
    }
    usage.append("\n  ").append(each.name).append(" ").append(each.defaults);
  }
  fail(usage);
}

}  // namespace
}  // namespace bench

int main(int count, char** words) {
  try {
    bench::run(std::span(words, count).subspan(1));
  } catch (const std::exception& error) {
    bench::fail(error.what());
  }
}
