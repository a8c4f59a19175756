// What clients and replicas say to each other. A connection carries one request and its reply, each
// a line such as "accept 7 apple pear".
#pragma once

#include <evloom/evloom.hpp>
#include <string>
#include <vector>

namespace replicated_log {

using namespace evloom;
using namespace std::chrono_literals;

// An entry is one word, and no two writes have the same.
using entries = std::vector<std::string>;

struct message {
  // A request is "append", "prepare" or "accept", and a reply "yes" or "no".
  std::string verb;
  // 0 to and from clients.
  std::uint64_t ballot = 0;
  entries log{};
};

std::string to_line(const message& content);
result<message> parse(std::string_view line);

task<result<void>> send(connection& peer, const message& content);
task<result<message>> receive(connection& peer);
task<result<message>> call(std::string where, const message& request);

}  // namespace replicated_log
