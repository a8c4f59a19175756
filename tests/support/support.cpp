#include "support/support.hpp"

#include <fcntl.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace evloom::test {
namespace {

template <class Result>
Result checked(Result result, const std::string& what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

channel make_channel(const int (&ends)[2]) {
  channel made{descriptor(ends[0]), descriptor(ends[1])};
  for (int fd : ends) {
    checked(fcntl(fd, F_SETFL, O_NONBLOCK), "F_SETFL");
    checked(fcntl(fd, F_SETFD, FD_CLOEXEC), "F_SETFD");
  }
  return made;
}

// Stops itself, so that an exception from a callback leaves no dangling timer in the loop.
class deadline {
 public:
  deadline(struct ev_loop* loop, ev_tstamp seconds) : loop_(loop) {
    ev_now_update(loop);
    ev_timer_init(&timer_, ignore, seconds, 0);
    ev_timer_start(loop, &timer_);
  }
  deadline(const deadline&) = delete;
  deadline& operator=(const deadline&) = delete;
  ~deadline() { ev_timer_stop(loop_, &timer_); }

  bool passed() const { return timer_.active == 0; }

 private:
  static void ignore(struct ev_loop*, ev_timer*, int) {}

  struct ev_loop* loop_;
  ev_timer timer_{};
};

}  // namespace

unsigned backend() {
  static constexpr std::pair<const char*, unsigned> backends[] = {
      {"epoll", EVBACKEND_EPOLL},      {"poll", EVBACKEND_POLL},     {"select", EVBACKEND_SELECT},
      {"io_uring", EVBACKEND_IOURING}, {"kqueue", EVBACKEND_KQUEUE}, {"port", EVBACKEND_PORT}};
  const char* wanted = std::getenv("EVLOOM_TEST_BACKEND");
  if (wanted == nullptr) return 0;
  for (const auto& [name, flag] : backends)
    if (strcasecmp(name, wanted) == 0) return flag;
  throw std::invalid_argument(std::string("EVLOOM_TEST_BACKEND names no backend: ") + wanted);
}

test_loop::test_loop(struct ev_loop* (*create)(unsigned), unsigned flags)
    : loop_(create(flags | ((flags & EVBACKEND_MASK) != 0 ? 0 : backend()) | EVFLAG_NOENV)) {
  if (loop_ == nullptr) throw std::runtime_error("the loop could not be created");
}

test_loop::test_loop(unsigned flags) : test_loop(ev_loop_new, flags) {}

test_loop test_loop::make_default(unsigned flags) { return {ev_default_loop, flags}; }

void test_loop::destroy() {
  if (loop_ == nullptr) return;
  ev_verify(loop_);
  ev_loop_destroy(loop_);
  loop_ = nullptr;
}

void run_for(struct ev_loop* loop, ev_tstamp seconds) {
  const deadline end(loop, seconds);
  while (!end.passed()) ev_run(loop, EVRUN_ONCE);
}

bool run_until(struct ev_loop* loop, const std::function<bool()>& done, ev_tstamp limit) {
  const deadline end(loop, limit);
  // EVRUN_ONCE would sleep even if a callback that is already queued finishes the job.
  ev_invoke_pending(loop);
  while (!done() && !end.passed()) ev_run(loop, EVRUN_ONCE);
  // An event that arrives only with the deadline failed to wake the loop.
  return !end.passed();
}

descriptor& descriptor::operator=(descriptor&& other) noexcept {
  const int fd = other.release();
  close();
  fd_ = fd;
  return *this;
}

void descriptor::close() {
  if (fd_ >= 0) ::close(release());
}

void channel::put() const { checked(write(writer, "x", 1), "write"); }

void channel::fill() const {
  static const char block[4096] = {};
  while (write(writer, block, sizeof block) > 0) continue;
}

size_t channel::drain() const {
  char block[4096];
  size_t total = 0;
  for (ssize_t count; (count = read(reader, block, sizeof block)) > 0;) total += count;
  return total;
}

channel make_pipe() {
  int ends[2];
  checked(pipe(ends), "pipe");
  return make_channel(ends);
}

channel make_socket_pair() {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
  return make_channel(ends);
}

scratch_folder::scratch_folder() : path_(::testing::TempDir() + "evloom-XXXXXX") {
  checked(mkdtemp(path_.data()) != nullptr ? 0 : -1, path_);
}

scratch_folder::~scratch_folder() {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  EXPECT_FALSE(error) << path_ << ": " << error.message();
}

void append_to_file(const std::string& path, const std::string& text) {
  const descriptor file(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644), path));
  checked(write(file, text.data(), text.size()), path);
}

pid_t spawn(const std::function<void()>& body, unsigned limit_seconds) {
  std::fflush(nullptr);
  if (const pid_t child = checked(fork(), "fork")) return child;
  alarm(limit_seconds);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "the child threw: " << error.what();
  }
  std::fflush(nullptr);
#ifdef EVLOOM_TEST_COVERAGE
  // Each library writes its counts from a destructor.
  std::exit(::testing::Test::HasFailure() ? 1 : 0);
#else
  _exit(::testing::Test::HasFailure() ? 1 : 0);
#endif
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR) checked(-1, "waitpid");
  return status;
}

::testing::AssertionResult run_in_child(const std::function<void()>& body, unsigned limit_seconds) {
  const int status = wait_for(spawn(body, limit_seconds));
  if (status == 0) return ::testing::AssertionSuccess();
  if (WIFSIGNALED(status))
    return ::testing::AssertionFailure() << "the child died: " << strsignal(WTERMSIG(status));
  return ::testing::AssertionFailure() << "the child exited with " << WEXITSTATUS(status);
}

}  // namespace evloom::test
