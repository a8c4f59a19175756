#include "replicated_log/scenario.hpp"

#include <algorithm>
#include <evloom/sim.hpp>
#include <set>

#include "replicated_log/replica.hpp"

namespace replicated_log {
namespace {

constexpr auto client_patience = 2s;
constexpr auto recovery_time = 10s;

duration elapsed() { return loop_clock::now().time_since_epoch(); }

// Each acknowledgement carries the whole log. All of them must be beginnings of one sequence.
class checker {
 public:
  void on_acknowledged(const std::string& entry, const entries& log) {
    std::set<std::string> seen;
    for (const std::string& each : log) {
      sim::check(seen.insert(each).second, each + " is in the log twice");
    }
    sim::check(seen.contains(entry), entry + " is acknowledged, but not in the log");
    const auto [ours, theirs] =
        std::mismatch(longest_.begin(), longest_.end(), log.begin(), log.end());
    if (ours == longest_.end()) {
      longest_ = log;
    } else {
      sim::check(theirs == log.end(), *ours + " was acknowledged, and is lost");
    }
  }

 private:
  entries longest_;
};

struct workload {
  // The last write begins after the faults, so its reply shows what has survived them all.
  task<> run_client(std::string name) {
    for (int number = 1;; ++number) {
      const bool is_last = elapsed() > fault_time;
      const std::string entry = name + '.' + std::to_string(number);
      co_await write(entry);
      if (is_last) co_return;
      co_await sleep_for(random.between(0s, 1500ms));
    }
  }

  task<> write(const std::string& entry) {
    const message request{"append", 0, {entry}};
    for (std::size_t next = random.below(members.size());; ++next) {
      const result<message> reply =
          co_await with_timeout(client_patience, call(members[next % members.size()], request));
      if (reply && reply->verb == "yes") {
        sim::note(entry + " is acknowledged, in a log of " + std::to_string(reply->log.size()));
        history.on_acknowledged(entry, reply->log);
        ++counted.writes;
        co_return;
      }
      sim::check(elapsed() < fault_time + recovery_time, "no progress after the faults");
      // Two replicas that append at once can each spoil the other's ballot.
      co_await sleep_for(random.between(0s, 200ms));
      sim::note("retries " + entry);
      ++counted.retries;
    }
  }

  totals& counted;
  std::vector<std::string> members{};
  checker history{};
  sim::random_source random{};
};

}  // namespace

void run_scenario(totals& counted) {
  workload work{counted};
  sim::simulation world;
  for (const std::string name : {"replica1", "replica2", "replica3"}) {
    work.members.push_back(name + ":7000");
    world.add_host(name, [&, has_run = std::make_shared<bool>()] {
      if (std::exchange(*has_run, true)) ++counted.crashes;
      return run_replica(":7000", work.members);
    });
  }
  for (const std::string name : {"client1", "client2"}) {
    world.add_client(name, [&work, name] { return work.run_client(name); });
  }
  world.run();
  ++counted.seeds;
}

}  // namespace replicated_log
