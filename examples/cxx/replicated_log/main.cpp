// usage: replicated_log [SEEDS]
//
// Explores a replicated log under partitions, crashes and other faults, for 1,000 seeds or as many
// as asked. With EVLOOM_SEED it runs that seed alone, and prints its history.
#include <sys/mman.h>

#include <charconv>
#include <cstdio>
#include <evloom/sim.hpp>

#include "replicated_log/scenario.hpp"

namespace replicated_log {
namespace {

constexpr const char* usage = "usage: [EVLOOM_SEED=SEED] replicated_log [SEEDS]\n";

std::uint64_t parse_seeds(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(spaces) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const char* const end = text.data() + text.size();
  std::uint64_t seeds = 0;
  const auto [rest, error] =
      std::from_chars(text.data() + (is_hex ? 2 : 0), end, seeds, is_hex ? 16 : 10);
  if (error == std::errc::result_out_of_range) {
    throw std::invalid_argument("SEEDS must be below 2^64");
  }
  if (rest != end || seeds == 0) {
    throw std::invalid_argument("SEEDS must be a whole number above 0, in digits alone, as 1000");
  }
  return seeds;
}

// Each seed runs in a process of its own, so only shared memory can count for all of them.
totals& make_shared_totals() {
  void* const memory =
      ::mmap(nullptr, sizeof(totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::system_category(), "mmap");
  return *new (memory) totals{};
}

void explore(std::uint64_t seeds) {
  totals& counted = make_shared_totals();
  evloom::sim::explore([&] { run_scenario(counted); }, {.seeds = seeds, .fault_time = fault_time});
  const auto count = [](std::uint64_t number, const char* one, const char* many) {
    return std::to_string(number) + ' ' + (number == 1 ? one : many);
  };
  const std::string summary = count(counted.seeds, "seed", "seeds") +
                              " passed: " + count(counted.writes, "write", "writes") +
                              " acknowledged and kept, through " +
                              count(counted.retries, "retry", "retries") + " and " +
                              count(counted.crashes, "crash", "crashes");
  if (std::puts(summary.c_str()) < 0 || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::system_category(), "standard output");
  }
}

}  // namespace
}  // namespace replicated_log

int main(int argc, char** argv) try {
  const std::string_view argument = argc > 1 ? argv[1] : "1000";
  if (argc > 2 || argument == "--help" || argument == "-h") {
    std::fputs(replicated_log::usage, argc > 2 ? stderr : stdout);
    return argc > 2 ? 2 : 0;
  }
  replicated_log::explore(replicated_log::parse_seeds(argument));
} catch (const evloom::sim::failure& found) {
  std::fputs(found.what(), stderr);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "replicated_log: %s\n", error.what());
  return 2;
}
