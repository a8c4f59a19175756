#include "support.hpp"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sstream>

namespace bench {
namespace {

constexpr int exit_unavailable = 77;
constexpr int largest_setting = 100'000'000;

[[noreturn]] void leave(int status, const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  std::_Exit(status);
}

std::pair<std::string, double> parse_setting(const std::string& word) {
  const std::size_t equals = word.find('=');
  std::istringstream number(equals == std::string::npos ? "" : word.substr(equals + 1));
  double value = 0;
  if (!(number >> value) || !number.eof() || value < 0 || value > largest_setting) {
    fail("'" + word + "' is not NAME=NUMBER, from 0 to " + std::to_string(largest_setting));
  }
  return {word.substr(0, equals), value};
}

std::vector<int> allowed_cores() {
  cpu_set_t set;
  checked(sched_getaffinity(0, sizeof set, &set), "sched_getaffinity");
  std::vector<int> cores;
  // Highest first, since core 0 tends to take the interrupts.
  for (int core = CPU_SETSIZE - 1; core >= 0; --core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

}  // namespace

void fail(const std::string& reason) { leave(EXIT_FAILURE, reason); }

void unavailable(const std::string& reason) { leave(exit_unavailable, reason); }

int checked(long result, const char* call) {
  if (result >= 0) return static_cast<int>(result);
  const int error = errno;
  leave(error == EMFILE ? exit_unavailable : EXIT_FAILURE,
        std::string(call) + ": " + std::strerror(error));
}

settings::settings(const std::string& defaults, std::span<char*> arguments) {
  std::istringstream words(defaults);
  for (std::string word; words >> word;) values_.insert(parse_setting(word));
  for (const char* argument : arguments) {
    const auto [name, value] = parse_setting(argument);
    if (!values_.contains(name)) fail(std::string(argument) + " is not one of: " + defaults);
    values_[name] = value;
  }
}

std::size_t settings::count(const std::string& name) const {
  const double value = (*this)[name];
  if (value < 1 || value != std::floor(value)) fail(name + " must be a whole number, 1 or more");
  return static_cast<std::size_t>(value);
}

void stopwatch::start() {
  if (marked_) getppid();
  started_ = real_time();
}

void stopwatch::stop() {
  total_ += real_time() - started_;
  if (marked_) getppid();
}

void await_turn() {
  char line = '\n';
  require(write(STDOUT_FILENO, &line, 1) == 1, "cannot reach the harness");
  // An io_uring can interrupt any call of its thread.
  require(TEMP_FAILURE_RETRY(read(STDIN_FILENO, &line, 1)) == 1, "the harness has gone");
}

void report(outcome result) {
  std::printf("{\"value\": %.6g, \"events\": %zu}\n", result.value, result.events);
  std::_Exit(std::fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

std::vector<std::uint32_t> shuffled_passes(std::size_t count, std::size_t passes) {
  std::vector<std::uint32_t> order(count * passes);
  random_numbers random;
  for (std::size_t index = 0; index < passes; ++index) {
    const auto pass = std::span(order).subspan(index * count, count);
    std::iota(pass.begin(), pass.end(), 0);
    std::shuffle(pass.begin(), pass.end(), random);
  }
  return order;
}

void pin_to_core(std::size_t index) {
  static const std::vector<int> cores = allowed_cores();
  if (index >= cores.size()) unavailable("this needs a second core");
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cores[index], &set);
  checked(sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

void raise_descriptor_limit() {
  rlimit limit{};
  checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  checked(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

double resident_bytes() {
  malloc_trim(0);
  // Unlike the counters in /proc/self/status, this comes from a walk of the page tables.
  std::ifstream rollup("/proc/self/smaps_rollup");
  double kibibytes = 0;
  for (std::string word; rollup >> word;) {
    if (word == "Anonymous:" && rollup >> kibibytes) return kibibytes * 1024;
  }
  unavailable("cannot read /proc/self/smaps_rollup");
}

socket_pair make_socket_pair() {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), "socketpair");
  return {ends[0], ends[1]};
}

void send_all(int fd, std::size_t bytes) {
  const int sent = checked(send(fd, scratch, bytes, MSG_NOSIGNAL), "send");
  require(static_cast<std::size_t>(sent) == bytes, "a send was cut short");
}

}  // namespace bench
