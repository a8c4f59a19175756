// One replica of a log that keeps every write that it has acknowledged, and takes new ones while a
// majority can talk. Nothing here depends on the simulation.
//
// The protocol is Paxos on a single value, the whole log, and has no leader. To append, any replica
//   1. picks a ballot, and has a majority promise to refuse lower ones ("prepare");
//   2. takes, of their logs, the one accepted under the highest ballot, and adds the entry;
//   3. has a majority store that ("accept"), and then acknowledges.
// Any two majorities share a replica, so step 2 sees all that step 3 has ever acknowledged.
//
// For brevity, each step sends and stores the whole log, which must fit in 64 KiB.
#pragma once

#include "replicated_log/message.hpp"

namespace replicated_log {

// `members` are the addresses of all replicas, this one included. Its state is a file in the
// working directory. It throws if its disk fails.
task<> run_replica(std::string address, std::vector<std::string> members);

}  // namespace replicated_log
