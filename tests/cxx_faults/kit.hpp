// What the fault tests of the C++ API share. They run on the engine that EVLOOM_ENGINE names.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>
#include <evloom/evloom.hpp>
#include <initializer_list>
#include <random>
#include <thread>

#include "cxx/helpers.hpp"

// A test in a process of its own, which may change limits and signals, and is ended if it hangs.
#define FAULT(suite, name)                              \
  void suite##name();                                   \
  TEST(suite, name) { ::evloom::isolate(suite##name); } \
  void suite##name()

namespace evloom {

void isolate(void (*body)());
// Ends the test's process.
[[noreturn]] void skip(const char* reason);

// Gives the outcome of one of the test's own system calls, or throws.
long need(long outcome, int line = __builtin_LINE());

// The seeds to try: `count` of them, from EVLOOM_TEST_SEED or 1. EVLOOM_TEST_ROUNDS multiplies it.
std::vector<unsigned> seeds(unsigned count);

class dice {
 public:
  explicit dice(unsigned seed) : source_(seed) {}
  std::size_t below(std::size_t bound) { return source_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  std::size_t among(std::initializer_list<std::size_t> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937 source_;
};

double thread_cpu_seconds();
double process_cpu_seconds();
// A clock that stands still while this thread waits for a core, so load does not move it.
double unloaded_seconds();

// Sets a soft limit. Skips the test if the hard one is lower.
void set_limit(int resource, rlim_t value);
// Takes every free descriptor number.
std::vector<test::descriptor> use_up_descriptors();
// From now on `calls` fail with `error`, in this thread and those that it starts.
void refuse_calls(std::initializer_list<long> calls, int error);
// The same for `body`, on a thread of its own.
void with_calls_refused(std::initializer_list<long> calls, int error,
                        const std::function<void()>& body);

void set_option(int socket, int level, int name, int value);
void put(int descriptor, std::string_view bytes);
// Writes until the socket takes no more.
void fill_socket(int socket);
std::string contents_of(int descriptor);

enum class link_kind { pipe, unix_socket, tcp };
inline constexpr std::array every_link{link_kind::pipe, link_kind::unix_socket, link_kind::tcp};
pipe_ends make_link(loop& own, link_kind kind, bool reads_ahead = false);

listener listen_locally(loop& own);
datagram_socket bind_locally(loop& own);

// One read_some: the bytes, or the error's name in angle brackets, as name_of gives it.
task<std::string> read_text(byte_stream& source);
std::string name_of(std::error_code error);
// These throw on an error.
task<> write_text(byte_stream& sink, std::string_view text);
task<> read_into(byte_stream& source, std::string& bytes, std::size_t total);

// Lets what has been spawned begin to wait.
void settle(loop& own);
// Runs the loop for a moment, during which it should have nothing to do.
::testing::AssertionResult rests(loop& own);
// Throws if it takes too long.
void run_until(loop& own, const std::function<bool()>& done);

}  // namespace evloom
