// Opening beneath a directory, opening without the pool, and the cache of open files.
#include <linux/openat2.h>
#include <malloc.h>

#include "files/helpers.hpp"

namespace evloom {
namespace {

fs::directory make_site(workshop& own) {
  own.run(fs::make_directories("site/sub/deep")).value();
  for (const char* path : {"outside", "site/a", "site/sub/b"}) test::append_to_file(path, path);
  const std::string whole =
      std::unique_ptr<char, void (*)(void*)>(realpath("site/a", nullptr), free).get();
  for (const auto& [target, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"sub/b", "site/in"},
           {"../outside", "site/out"},
           {"..", "site/sub/up"},
           {"sub/deep/", "site/down"},
           {"loop", "site/loop"},
           {whole.c_str(), "site/absolute"}}) {
    need(symlink(target, name));
  }
  need(mkfifo("site/fifo", 0600));
  return own.run(fs::directory::open("site")).value();
}

std::string fetch(loop& own, const fs::directory& root, const std::string& path) {
  const result<file> opened = own.run(root.open_file(path));
  return opened ? contents_of(opened->native()) : opened.error().message();
}

void need_cached_lookups() {
  open_how how{};
  how.flags = O_PATH;
  how.resolve = 0x20;
  const test::descriptor found(syscall(SYS_openat2, AT_FDCWD, "site/a", &how, sizeof how));
  if (found < 0) skip("this kernel or file system has no RESOLVE_CACHED");
}

void expect_confinement() {
  workshop own;
  const fs::directory root = make_site(own);
  for (const char* path : {"a", "./a", "sub/../a", "sub//up/a", "down/../../a"}) {
    EXPECT_EQ(fetch(own, root, path), "site/a") << path;
  }
  EXPECT_EQ(fetch(own, root, "in"), "site/sub/b");
  const auto error_at = [&](const std::string& path) {
    return own.run(root.open_file(path)).error();
  };
  for (const char* path : {"..", "../outside", "../site/a", "out", "sub/up/..", "absolute", "/"}) {
    EXPECT_EQ(error_at(path), errc::outside_directory) << path;
  }
  EXPECT_EQ(error_at("out"), std::errc::permission_denied);
  EXPECT_EQ(error_at("fifo"), errc::not_a_regular_file);
  EXPECT_EQ(error_at("sub"), std::errc::is_a_directory);
  EXPECT_EQ(error_at("a/"), std::errc::not_a_directory);
  EXPECT_EQ(error_at(""), std::errc::no_such_file_or_directory);
  EXPECT_EQ(error_at("loop"), std::errc::too_many_symbolic_link_levels);
  EXPECT_EQ(error_at(std::string(5000, '/').insert(0, ".")), std::errc::filename_too_long);
  need(::rename("site", "moved"));
  EXPECT_EQ(fetch(own, root, "a"), "site/a");
  EXPECT_EQ(own.run(fs::directory().open_file("a")).error(), errc::closed);
}

FAULT(Directory, OpensOnlyWhatIsBeneathIt) { expect_confinement(); }

FAULT(Directory, OpensOnlyWhatIsBeneathItWithoutOpenat2) {
  refuse_call(SYS_openat2, EPERM);
  expect_confinement();
}

FAULT(Directory, WalksRandomPathsAsTheKernelDoes) {
  workshop own;
  const fs::directory root = make_site(own);
  need_cached_lookups();
  const std::array names{"a",  "b",  "sub", "sub", "deep", "in",       "out",  "up",  "down",
                         "..", "..", ".",   "",    "loop", "absolute", "fifo", "none"};
  std::vector<std::pair<std::string, std::string>> answers;
  for (const unsigned seed : seeds(600)) {
    dice random(seed);
    std::string path = names.at(random.below(names.size()));
    for (auto more = random.below(4); more != 0; --more) {
      path.append("/").append(names.at(random.below(names.size())));
    }
    answers.emplace_back(path, fetch(own, root, path));
  }
  with_calls_refused({SYS_openat2}, ENOSYS, [&] {
    loop old_kernel;
    (void)old_kernel.run(fs::stat("."));
    const int descriptors = open_descriptors();
    for (const auto& [path, answer] : answers)
      EXPECT_EQ(fetch(old_kernel, root, path), answer) << path;
    EXPECT_EQ(open_descriptors(), descriptors);
  });
}

FAULT(Cached, NamesNeedNoThread) {
  workshop own({.pool_threads = 1});
  const fs::directory root = make_site(own);
  need_cached_lookups();
  const blocked_pool blocked(own);
  const file plain = own.run(with_timeout(5s, file::open("site/a"))).value();
  EXPECT_EQ(fcntl(plain.native(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_TRUE(own.run(with_timeout(5s, fs::stat("site/a"))));
  EXPECT_TRUE(own.run(with_timeout(5s, root.open_file("sub/b"))));
  EXPECT_EQ(own.run(with_timeout(1ms, fs::remove("site/a"))).error(), errc::timed_out);
}

FAULT(Cache, IsStaleNoLongerThanItSays) {
  workshop folder;
  const fs::directory root = make_site(folder);
  test_loop own;
  fs::cache files(root, {.fresh_for = 10s, .largest_contents = 6});
  const fs::cached_file first = own.run(files.open("a")).value();
  EXPECT_EQ(first.contents(), "site/a");
  own.run(fs::replace("site/a", "longer than six")).value();
  own.run(sleep_for(9.9s));
  EXPECT_EQ(&own.run(files.open("a"))->source(), &first.source());
  own.run(sleep_for(0.1s));
  const fs::cached_file second = own.run(files.open("a")).value();
  EXPECT_EQ(second.contents(), std::nullopt);
  EXPECT_EQ(second.stat().size, 15U);
  EXPECT_EQ(contents_of(first.source().native()), "site/a");

  // This entry goes stale between two sweeps.
  own.run(sleep_for(5s));
  own.run(files.open("in")).value();
  own.run(fs::remove("site/in")).value();
  own.run(sleep_for(10s));
  EXPECT_EQ(own.run(files.open("in")).error(), std::errc::no_such_file_or_directory);
  test::append_to_file("site/in", "");
  EXPECT_EQ(own.run(files.open("in"))->contents(), "");
  EXPECT_EQ(own.run(files.open("out")).error(), errc::outside_directory);
}

FAULT(Cache, IsBoundedClosesWhatIsStaleAndLetsItsLoopEnd) {
  workshop folder;
  const fs::directory root = make_site(folder);
  std::optional<test_loop> own(std::in_place);
  own->run(fs::sync_directory(".")).value();
  const int before = open_descriptors();
  fs::cache files(root, {.most_files = 2});
  for (const char* path : {"a", "in", "sub/b", "./a"}) own->run(files.open(path)).value();
  own->run();
  EXPECT_EQ(open_descriptors(), before + 2);
  own->run(sleep_for(2.1s));
  EXPECT_EQ(open_descriptors(), before);

  const fs::cached_file kept = own->run(files.open("a")).value();
  own.reset();
  EXPECT_EQ(kept.contents(), "site/a");
  EXPECT_NE(&folder.run(files.open("a"))->source(), &kept.source());
}

FAULT(Cache, GivesItsDescriptorsUpWhenThereAreNoMore) {
  workshop own;
  fs::cache files(make_site(own), {.fresh_for = 1h});
  own.run(files.open("a")).value();
  const auto taken = use_up_descriptors();
  EXPECT_EQ(own.run(files.open("sub/b"))->contents(), "site/sub/b");
}

// It ends the process, which can make no other system call by then.
task<> hit_under_a_ban(fs::cache& files, std::string_view path) {
  for (int warming = 0; warming < 2; ++warming) (co_await files.open(path)).value();
  std::array<sock_filter, 5> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
      // Some clocks cannot be read without the kernel.
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  const std::size_t allocated = mallinfo2().uordblks;
  need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) skip("there is no seccomp");
  bool is_right = true;
  for (int hits = 0; hits < 20; ++hits) {
    const result<fs::cached_file> hit = co_await files.open(path);
    is_right = is_right && hit->contents() == "site/a" && mallinfo2().uordblks == allocated;
  }
  syscall(SYS_exit_group, is_right ? 0 : 1);
}

FAULT(Cache, AHitMakesNoSystemCall) {
#ifdef EVLOOM_TEST_SANITIZED
  skip("the sanitizers make system calls of their own");
#endif
  std::optional<workshop> folder(std::in_place);
  fs::cache files(make_site(*folder), {.fresh_for = 1h});
  loop own;
  own.run(files.open("a")).value();
  folder.reset();
  own.run(hit_under_a_ban(files, "a"));
}

}  // namespace
}  // namespace evloom
