// The command line that the evloom and the Asio programs share: WORKLOAD NAME=NUMBER...
#pragma once

#include <string_view>

#include "support.hpp"

namespace bench {

// Operations in each timed batch, and messages that a channel holds.
inline constexpr std::size_t batch_size = 1000;
inline constexpr std::size_t channel_capacity = 16;

// Library has echo(port), and spawn, timeout and channel, which each return the operations done.
template <class Library>
int run_workload(int count, char** words) try {
  require(count > 1, "name a workload");
  const std::string_view name = words[1];
  const settings given("port=0 seconds=0.1 turns=1", std::span(words, count).subspan(2));
  Library library;
  const auto time = [&](std::size_t (Library::*batch)()) {
    report(measure(given, batch_size, batch_size, [&](stopwatch&) {
      require((library.*batch)() == batch_size, "work was lost");
      return batch_size;
    }));
  };
  if (name == "echo") library.echo(static_cast<std::uint16_t>(given.count("port")));
  if (name == "spawn") time(&Library::spawn);
  if (name == "timeout") time(&Library::timeout);
  if (name == "channel") time(&Library::channel);
  fail("unknown workload");
} catch (const std::exception& failure) {
  fail(failure.what());
}

}  // namespace bench
