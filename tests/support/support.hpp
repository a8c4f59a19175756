// What the test suites share. Link evloom_test_support and one build of the core.
#pragma once

#include <ev.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <utility>

#ifndef EVLOOM
#error "this <ev.h> is not evloom's"
#endif

namespace evloom::test {

// Seconds after which something that should have happened counts as lost.
inline constexpr ev_tstamp patience = 10;

// The EVBACKEND_* value that EVLOOM_TEST_BACKEND names: epoll, poll, select, io_uring, kqueue or
// port. It is 0, the library's own choice, if the variable is unset. Throws on any other name.
unsigned backend();

// Owns a loop, on backend() unless `flags` names another, and verifies it before destroying it.
// Throws if the loop cannot be created.
class test_loop {
 public:
  explicit test_loop(unsigned flags = 0);
  static test_loop make_default(unsigned flags = 0);
  test_loop(const test_loop&) = delete;
  test_loop& operator=(const test_loop&) = delete;
  ~test_loop() { destroy(); }

  void destroy();
  operator struct ev_loop *() const { return loop_; }

 private:
  test_loop(struct ev_loop* (*create)(unsigned), unsigned flags);

  struct ev_loop* loop_;
};

// Both hold a timer of their own while they run.
void run_for(struct ev_loop* loop, ev_tstamp seconds);
[[nodiscard]] bool run_until(struct ev_loop* loop, const std::function<bool()>& done,
                             ev_tstamp limit = patience);

class descriptor {
 public:
  explicit descriptor(int fd = -1) : fd_(fd) {}
  descriptor(descriptor&& other) noexcept : fd_(other.release()) {}
  descriptor& operator=(descriptor&& other) noexcept;
  ~descriptor() { close(); }

  void close();
  int release() { return std::exchange(fd_, -1); }
  operator int() const { return fd_; }

 private:
  int fd_;
};

// Two connected ends, non-blocking and close-on-exec.
struct channel {
  descriptor reader;
  descriptor writer;

  // Writes one byte.
  void put() const;
  // Writes until the writer would block.
  void fill() const;
  // Reads until the reader would block, and returns the number of bytes.
  size_t drain() const;
};

channel make_pipe();
channel make_socket_pair();

// A fresh folder, removed with its contents.
class scratch_folder {
 public:
  scratch_folder();
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

 private:
  std::string path_;
};

// Creates the file if need be.
void append_to_file(const std::string& path, const std::string& text);

// Forks. The child runs `body` and exits with 0, or with 1 if an expectation failed or `body`
// threw. SIGALRM ends it after `limit_seconds`.
pid_t spawn(const std::function<void()>& body, unsigned limit_seconds = 30);

// Waits for the child and returns its wait status.
int wait_for(pid_t child);

// For whatever changes the process: EXPECT_TRUE(run_in_child([] { EXPECT_EQ(...); })).
[[nodiscard]] ::testing::AssertionResult run_in_child(const std::function<void()>& body,
                                                      unsigned limit_seconds = 30);

}  // namespace evloom::test
