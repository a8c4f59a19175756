#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cxx/helpers.hpp"

// UBSan needs a pipe of its own to check a virtual call.
#ifdef EVLOOM_TEST_UNDER_UBSAN
#define NEEDS_TO_RUN_OUT_OF_DESCRIPTORS() GTEST_SKIP() << "UBSan needs descriptors"
#else
#define NEEDS_TO_RUN_OUT_OF_DESCRIPTORS() (void)0
#endif

namespace evloom {

inline address at(const std::string& host, std::uint16_t port = 0) {
  return address::parse(host + ':' + std::to_string(port)).value();
}

template <class Socket>
address address_of(const Socket& socket) {
  return socket.local_address().value();
}

inline std::string host_of(const address& any) {
  const std::string text = any.to_string();
  return text.substr(0, text.rfind(':'));
}

// The addresses, or the error's message.
inline std::string summary(const result<std::vector<address>>& found) {
  if (!found) return found.error().message();
  std::string text;
  for (const address& each : *found) text += (text.empty() ? "" : " ") + each.to_string();
  return text;
}

// Unlike a count of all descriptors, this leaves out those that a loop opens when it needs them.
inline int open_sockets() {
  int count = 0;
  struct stat status {};
  for (int number = 0; number != 256; ++number) {
    count += fstat(number, &status) == 0 && S_ISSOCK(status.st_mode) ? 1 : 0;
  }
  return count;
}

// While it lives, the process can open only `spare` more descriptors.
class descriptor_shortage {
 public:
  explicit descriptor_shortage(int spare = 0) {
    getrlimit(RLIMIT_NOFILE, &usual_);
    rlimit lowered{0, usual_.rlim_max};
    while (spare != 0) spare -= fcntl(static_cast<int>(lowered.rlim_cur++), F_GETFD) < 0 ? 1 : 0;
    // poll refuses more entries than the limit.
    lowered.rlim_cur = std::max<rlim_t>(lowered.rlim_cur, 3);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
  }
  descriptor_shortage(const descriptor_shortage&) = delete;
  descriptor_shortage& operator=(const descriptor_shortage&) = delete;
  ~descriptor_shortage() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_{};
};

// A test whose steps each run to their end on one loop.
class on_loop : public ::testing::Test {
 protected:
  template <class Operation>
  auto await(Operation operation) {
    return step(loop_, with_timeout(20s, std::move(operation)));
  }
  template <class Operation>
  auto must(Operation operation) {
    return await(std::move(operation)).value();
  }
  template <class Operation>
  bool stays_waiting(Operation operation) {
    return step(loop_, with_timeout(5ms, std::move(operation))).error() == errc::timed_out;
  }
  datagram_socket udp(std::string where = "127.0.0.1:0") {
    return must(datagram_socket::bind(std::move(where)));
  }
  bool lacks_ipv6() { return !await(listen("[::1]:0")); }

  loop loop_;
};

}  // namespace evloom
