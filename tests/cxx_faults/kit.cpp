#include "kit.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstring>

namespace evloom {
namespace {

constexpr int skip_status = 77;

double seconds_on(clockid_t clock) {
  timespec now{};
  need(clock_gettime(clock, &now));
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

unsigned setting(const char* name) {
  const char* const text = getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : 1;
}

// exit, not _exit: the leak checker and the coverage counters report there, and need their files.
[[noreturn]] void leave(int status) {
  for (const int resource : {RLIMIT_NOFILE, RLIMIT_FSIZE}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    set_limit(resource, limit.rlim_max);
  }
  std::exit(status);
}

}  // namespace

void isolate(void (*body)()) {
  if (test::is_simulated()) return body();
  const auto run_and_leave = [body] {
    body();
    leave(::testing::Test::HasFailure() ? 1 : 0);
  };
  const int status = test::wait_for(test::spawn(run_and_leave, 60 * setting("EVLOOM_TEST_ROUNDS")));
  if (WIFSIGNALED(status)) FAIL() << "the test's process died: " << strsignal(WTERMSIG(status));
  if (WEXITSTATUS(status) == skip_status) GTEST_SKIP();
  EXPECT_EQ(WEXITSTATUS(status), 0);
}

void skip(const char* reason) {
  std::printf("skipped: %s\n", reason);
  std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : skip_status);
}

long need(long outcome, int line) {
  if (outcome >= 0) return outcome;
  const int error = errno;
  throw std::system_error(error, std::system_category(), "line " + std::to_string(line));
}

std::vector<unsigned> seeds(unsigned count) {
  std::vector<unsigned> all(std::size_t{count} * setting("EVLOOM_TEST_ROUNDS"));
  unsigned next = setting("EVLOOM_TEST_SEED");
  std::printf("%zu seeds from %u\n", all.size(), next);
  std::fflush(stdout);
  for (unsigned& seed : all) seed = next++;
  return all;
}

double thread_cpu_seconds() { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }
double process_cpu_seconds() { return seconds_on(CLOCK_PROCESS_CPUTIME_ID); }

double unloaded_seconds() {
  const test::descriptor statistics(open("/proc/thread-self/schedstat", O_RDONLY));
  std::array<char, 128> text{};
  double queued_ns = 0;
  if (read(statistics, text.data(), text.size() - 1) > 0)
    sscanf(text.data(), "%*f %lf", &queued_ns);
  return seconds_on(CLOCK_MONOTONIC) - queued_ns * 1e-9;
}

void set_limit(int resource, rlim_t value) {
  rlimit limit{};
  need(getrlimit(resource, &limit));
  if (value > limit.rlim_max) skip("a hard resource limit is too low");
  limit.rlim_cur = value;
  need(setrlimit(resource, &limit));
}

std::vector<test::descriptor> use_up_descriptors() {
#ifdef EVLOOM_TEST_UNDER_UBSAN
  skip("UBSan needs a pipe of its own to check a virtual call");
#endif
  set_limit(RLIMIT_NOFILE, 128);
  std::vector<test::descriptor> taken;
  for (int number = 0; (number = open("/dev/null", O_RDONLY)) >= 0;) taken.emplace_back(number);
  return taken;
}

void refuse_calls(std::initializer_list<long> calls, int error) {
  std::vector<sock_filter> steps{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long call : calls) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(call), 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<unsigned>(error)));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog filter{static_cast<unsigned short>(steps.size()), steps.data()};
  need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) skip("there is no seccomp");
}

void with_calls_refused(std::initializer_list<long> calls, int error,
                        const std::function<void()>& body) {
  std::thread([&] {
    refuse_calls(calls, error);
    EXPECT_NO_THROW(body());
  }).join();
}

void set_option(int socket, int level, int name, int value) {
  need(setsockopt(socket, level, name, &value, sizeof value));
}

void put(int descriptor, std::string_view bytes) {
  EXPECT_EQ(need(write(descriptor, bytes.data(), bytes.size())), std::ssize(bytes));
}

void fill_socket(int socket) {
  static const std::array<char, 65536> block{};
  while (send(socket, block.data(), block.size(), MSG_DONTWAIT) > 0) continue;
}

std::string contents_of(int descriptor) {
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  const test::descriptor again(need(open(path.c_str(), O_RDONLY)));
  std::string bytes;
  std::array<char, 65536> block;
  while (const long count = need(read(again, block.data(), block.size()))) {
    bytes.append(block.data(), count);
  }
  return bytes;
}

pipe_ends make_link(loop& own, link_kind kind, bool reads_ahead) {
  if (kind == link_kind::pipe) return make_pipe().value();
  auto ends = kind == link_kind::tcp ? own.run(tcp_pair()) : make_connection_pair().value();
  if (reads_ahead) ends.first.read_ahead();
  return {std::move(ends.first), std::move(ends.second)};
}

listener listen_locally(loop& own) { return own.run(listen("127.0.0.1:0")).value(); }

datagram_socket bind_locally(loop& own) {
  return own.run(datagram_socket::bind("127.0.0.1:0")).value();
}

std::string name_of(std::error_code error) {
  if (error == errc::end_of_stream) return "<end>";
  if (error == errc::closed) return "<closed>";
  if (!error) return "<success>";
  const bool from_system =
      error.category() == std::system_category() || error.category() == std::generic_category();
  return '<' + (from_system ? strerrorname_np(error.value()) : error.message()) + '>';
}

task<std::string> read_text(byte_stream& source) {
  std::array<char, 256> bytes;
  const result<std::size_t> count = co_await source.read_some(bytes);
  co_return count ? std::string(bytes.data(), *count) : name_of(count.error());
}

task<> write_text(byte_stream& sink, std::string_view text) {
  (co_await sink.write_all(text)).value();
}

task<> read_into(byte_stream& source, std::string& bytes, std::size_t total) {
  // Appending must not fail once the bytes have been read.
  bytes.reserve(total);
  std::array<char, 32768> block;
  while (bytes.size() < total) {
    const mutable_buffer room(block.data(), std::min(block.size(), total - bytes.size()));
    const std::size_t count = (co_await source.read_some(room)).value();
    bytes.append(block.data(), count);
  }
}

void settle(loop& own) { own.run(yields(3)); }

::testing::AssertionResult rests(loop& own) {
  constexpr duration moment = 40ms;
  settle(own);
  const unsigned iterations_before = ev_iteration(own.native());
  const double cpu_before = process_cpu_seconds();
  own.run(sleep_for(moment));
  const unsigned iterations = ev_iteration(own.native()) - iterations_before;
  const double cpu = process_cpu_seconds() - cpu_before;
  if (iterations < 60 && cpu < 0.75 * moment.count()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << iterations << " iterations, " << cpu << " s of CPU";
}

void run_until(loop& own, const std::function<bool()>& done) {
  const auto end = own.now() + 20s;
  for (unsigned round = 0; !done(); ++round) {
    if (own.now() > end) throw std::runtime_error("it never happened");
    round < 20 ? own.run(yield()) : own.run(sleep_for(1ms));
  }
}

}  // namespace evloom
