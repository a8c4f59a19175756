// Choosing a backend, the default loop, LIBEV_FLAGS and the loop's own descriptors.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

// 0 if no loop can be created.
unsigned backend_for(unsigned flags) {
  struct ev_loop* loop = ev_loop_new(flags);
  const unsigned chosen = loop != nullptr ? ev_backend(loop) : 0;
  ev_loop_destroy(loop);
  return chosen;
}

class libev_flags {
 public:
  explicit libev_flags(const std::string& text) { setenv("LIBEV_FLAGS", text.c_str(), 1); }
  libev_flags(const libev_flags&) = delete;
  libev_flags& operator=(const libev_flags&) = delete;
  ~libev_flags() { unsetenv("LIBEV_FLAGS"); }
};

unsigned backend_under(const std::string& text, unsigned flags) {
  const libev_flags environment(text);
  return backend_for(flags);
}

std::set<int> open_descriptors() {
  std::set<int> found;
  for (int fd = 0; fd < 1024; ++fd)
    if (fcntl(fd, F_GETFD) >= 0) found.insert(fd);
  return found;
}

// The kinds of the descriptors that are open now and were not before, as /proc names them.
std::string kinds_opened_since(const std::set<int>& before) {
  std::string kinds;
  for (int fd : open_descriptors()) {
    char target[256] = {};
    const std::string link = "/proc/self/fd/" + std::to_string(fd);
    if (!before.contains(fd) && readlink(link.c_str(), target, sizeof target - 1) > 0)
      kinds += target;
  }
  return kinds;
}

TEST(creation, the_version_is_4_33) {
  EXPECT_EQ(ev_version_major(), 4);
  EXPECT_EQ(ev_version_minor(), 33);
}

TEST(creation, the_highest_usable_backend_wins_and_none_gives_null) {
  EXPECT_EQ(backend_for(EVFLAG_NOENV | EVBACKEND_SELECT), EVBACKEND_SELECT);
  EXPECT_EQ(backend_for(EVFLAG_NOENV | EVBACKEND_SELECT | EVBACKEND_POLL | EVBACKEND_DEVPOLL),
            EVBACKEND_POLL);
  EXPECT_EQ(backend_for(EVFLAG_NOENV | EVBACKEND_DEVPOLL), 0U);
  EXPECT_EQ(ev_default_loop(EVFLAG_NOENV | EVBACKEND_DEVPOLL), nullptr);
  EXPECT_EQ(EV_DEFAULT_UC, nullptr);
}

TEST(linux_creation, the_backend_sets_are_libevs) {
  EXPECT_EQ(ev_supported_backends() & ~unsigned{EVBACKEND_IOURING}, 0x07U);
  EXPECT_EQ(ev_recommended_backends(), 0x07U);
  EXPECT_EQ(ev_embeddable_backends(), 0xacU);
  EXPECT_EQ(backend_for(EVFLAG_NOENV), EVBACKEND_EPOLL);
}

// In a child, because the kernel tears a ring down later and interrupts some other wait to do so.
TEST(linux_creation, all_selects_io_uring_where_that_works) {
  EXPECT_TRUE(run_in_child([] {
    const unsigned ring = backend_for(EVFLAG_NOENV | EVBACKEND_IOURING);
    EXPECT_EQ(backend_for(EVFLAG_NOENV | EVBACKEND_ALL),
              ring != 0 ? EVBACKEND_IOURING : EVBACKEND_EPOLL);
  }));
}

TEST(creation, the_default_loop_is_made_once_and_again_after_destruction) {
  ASSERT_EQ(EV_DEFAULT_UC, nullptr);
  const test_loop other;
  struct ev_loop* first = ev_default_loop(EVFLAG_NOENV | EVBACKEND_POLL);
  EXPECT_EQ(ev_default_loop(EVBACKEND_SELECT), first);
  EXPECT_EQ(ev_backend(EV_DEFAULT), EVBACKEND_POLL);
  EXPECT_EQ(EV_DEFAULT_UC, first);
  EXPECT_TRUE(ev_is_default_loop(first));
  EXPECT_FALSE(ev_is_default_loop(other));
  EXPECT_EQ(ev_run(first, 0), 0);
  ev_default_destroy();
  EXPECT_EQ(EV_DEFAULT_UC, nullptr);
  EXPECT_EQ(ev_backend(ev_default_loop(EVFLAG_NOENV | EVBACKEND_SELECT)), EVBACKEND_SELECT);
  ev_default_destroy();
}

TEST(creation, each_loop_has_its_own_user_data) {
  const test_loop first, second;
  int value = 0;
  ev_set_userdata(first, &value);
  EXPECT_EQ(ev_userdata(first), &value);
  EXPECT_EQ(ev_userdata(second), nullptr);
}

TEST(environment, replaces_the_backend_unless_noenv_is_given) {
  EXPECT_EQ(backend_under("1", EVBACKEND_POLL), EVBACKEND_SELECT);
  EXPECT_EQ(backend_under("1", EVBACKEND_POLL | EVFLAG_NOENV), EVBACKEND_POLL);
  EXPECT_EQ(backend_under("18", 0), EVBACKEND_POLL);
}

TEST(environment, empty_means_no_flags) {
  EXPECT_EQ(backend_under("", EVBACKEND_SELECT), backend_for(EVFLAG_NOENV));
}

TEST(environment, takes_hexadecimal_and_names_unlike_libev) {
  EXPECT_EQ(backend_under("0x2", EVBACKEND_SELECT), EVBACKEND_POLL);
  EXPECT_EQ(backend_under("Select", EVBACKEND_POLL), EVBACKEND_SELECT);
}

TEST(environment, replaces_every_flag_but_forkcheck) {
  EXPECT_TRUE(run_in_child([] {
    const libev_flags environment(std::to_string(backend()));
    struct ev_loop* loop = ev_loop_new(EVFLAG_FORKCHECK | EVFLAG_SIGNALFD);
    ev_signal signal;
    ev_signal_init(&signal, nullptr, SIGUSR1);
    ev_signal_start(loop, &signal);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, nullptr, &mask);
    EXPECT_FALSE(sigismember(&mask, SIGUSR1));

    ev_fork forked;
    ev_fork_init(&forked, [](struct ev_loop*, ev_fork*, int) { note("fork"); });
    ev_fork_start(loop, &forked);
    take_trail();
    EXPECT_TRUE(run_in_child([&] { EXPECT_EQ(step(loop), "fork"); }));
  }));
}

TEST(own_descriptors, close_on_exec_and_with_the_loop) {
  const std::set<int> before = open_descriptors();
  {
    const test_loop loop(EVFLAG_SIGNALFD);
    async_watcher async(loop);
    signal_watcher signal(loop, SIGUSR1);
    periodic_watcher periodic(loop, 0, distant);
    stat_watcher stat(loop, "/");
    run_for(loop, 0.0005);
    const std::set<int> during = open_descriptors();
    EXPECT_GT(during.size(), before.size());
    for (int fd : during)
      EXPECT_TRUE(before.contains(fd) || (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0) << fd;
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(linux_own_descriptors, open_on_first_need) {
  const std::set<int> before = open_descriptors();
  const auto has = [&](const char* kind) {
    return kinds_opened_since(before).find(kind) != std::string::npos;
  };
  const test_loop loop;
  step(loop);
  EXPECT_FALSE(has("eventfd") || has("timerfd") || has("inotify")) << kinds_opened_since(before);
  async_watcher async(loop);
  signal_watcher signal(loop, SIGUSR1);
  EXPECT_TRUE(has("eventfd"));
  EXPECT_FALSE(has("signalfd"));
  periodic_watcher periodic(loop, 0, distant);
  stat_watcher stat(loop, "/");
  step(loop);
  EXPECT_TRUE(has("timerfd") && has("inotify")) << kinds_opened_since(before);
}

TEST(linux_own_descriptors, flags_forbid_timerfd_and_inotify) {
  const std::set<int> before = open_descriptors();
  const test_loop loop(EVFLAG_NOTIMERFD | EVFLAG_NOINOTIFY);
  periodic_watcher periodic(loop, 0, distant);
  stat_watcher stat(loop, "/");
  run_for(loop, 0.0005);
  const std::string kinds = kinds_opened_since(before);
  EXPECT_EQ(kinds.find("timerfd"), std::string::npos);
  EXPECT_EQ(kinds.find("inotify"), std::string::npos);
}

}  // namespace
}  // namespace evloom::test
