#pragma once

#include <dirent.h>
#include <sys/resource.h>

#include <evloom/evloom.hpp>
#include <string>
#include <vector>

#include "support/worlds.hpp"

namespace evloom {

using namespace std::chrono_literals;
using strings = std::vector<std::string>;
using test::step;

// Runs a coroutine lambda, on the engine that EVLOOM_ENGINE names or on a simulated host.
template <class Body>
void run_real(Body body) {
  step(with_timeout(60s, body())).value("the test hangs");
}

template <class Body>
void run_virtual(Body body) {
  test_loop loop;
  step(loop, body());
}

inline task<> forever() {
  event never;
  co_await never.wait();
}

inline task<> yields(unsigned count) {
  while (count-- != 0) co_await yield();
}

inline task<> fail_after(duration delay, const char* text) {
  co_await sleep_for(delay);
  throw std::runtime_error(text);
}

// As a parameter or a local, it counts its coroutine's frame.
class counted {
 public:
  explicit counted(int& live) noexcept : live_(&live) { ++*live_; }
  counted(counted&& other) noexcept : counted(*other.live_) {}
  ~counted() { --*live_; }

 private:
  int* live_;
};

inline int open_descriptors() {
  DIR* const folder = opendir("/proc/self/fd");
  int count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

// Bytes in which a loss, a repeat or a swap shows.
inline std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  std::uint32_t state = 1;
  for (char& byte : bytes) byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  return bytes;
}

inline task<std::string> read_everything(byte_stream& source) {
  buffered_reader reader(source, std::size_t{1} << 26);
  co_return std::string((co_await reader.read_to_end()).value());
}

inline task<std::pair<connection, connection>> tcp_pair() {
  listener door = (co_await listen("127.0.0.1:0")).value();
  connection client = (co_await connect(door.local_address().value())).value();
  connection server = (co_await door.accept()).value();
  co_return std::pair(std::move(client), std::move(server));
}

// For a call that makes descriptors at once, so that `step` can make it on the right world.
template <class Make>
task<std::invoke_result_t<Make>> calling(Make make) {
  co_return make();
}

template <class Action>
std::string message_thrown_by(Action action) {
  try {
    action();
  } catch (const std::exception& failure) {
    return failure.what();
  }
  return "nothing was thrown";
}

inline ::testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << part << "\" is not in:\n" << text;
}

}  // namespace evloom
