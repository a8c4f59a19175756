/* ev_stat follows a path through mounts, overlays and a changing working directory. */
#include <sched.h>
#include <sys/mount.h>

#include "kit/probe.h"

/* An interval so long that only a notice can bring the news. */
static const double promptly = 1000.;

static bool write_text(const char* path, const char* format, unsigned number) {
  const int fd = open(path, O_WRONLY);
  return fd >= 0 && dprintf(fd, format, number) > 0 && !close(fd);
}

/* Returns false if this user may not. The scratch folder becomes a tmpfs. */
static bool enter_own_mounts(void) {
  const unsigned user = getuid();
  const unsigned group = getgid();
  const char* scratch = enter_scratch("");
  return !unshare(CLONE_NEWUSER | CLONE_NEWNS) &&
         write_text("/proc/self/uid_map", "0 %u 1", user) &&
         write_text("/proc/self/setgroups", "deny", 0) &&
         write_text("/proc/self/gid_map", "0 %u 1", group) &&
         !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
         !mount("scratch", scratch, "tmpfs", 0, NULL) && !chdir(scratch);
}

static bool enter_overlay(void) {
  static const char* const folders[] = {"lower", "upper", "work", "merged"};
  if (!enter_own_mounts()) return false;
  for (int i = 0; i < COUNT(folders); i++) NEED(!mkdir(folders[i], 0700));
  put("lower/f", "1");
  return !mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work");
}

/* The mounts end with the child, which leaves the scratch folder free to be removed. */
static void in_child_after(bool (*enter)(void), void (*body)(void)) {
  enter_scratch("");
  const pid_t trial = fork_child();
  if (trial == 0) _exit(!enter());
  int status = 0;
  NEED(waitpid(trial, &status, 0) == trial);
  if (status != 0) finish(verdict_skip, "this user may not make such mounts");
  IN_CHILD {
    NEED(enter());
    body();
  }
}

#define MOUNT_FAULT(name, scope, enter)                                \
  static void name##_inside(void);                                     \
  FAULT(mounts, name, scope) { in_child_after(enter, name##_inside); } \
  static void name##_inside(void)

/* -1 is a missing file. */
static void expect_size(struct ev_loop* loop, probe* watcher, long size) {
  const struct stat* attr = &watcher->as.stat.attr;
  RUN_UNTIL(loop, watcher->events && (attr->st_nlink ? attr->st_size : -1) == size);
  watcher->events = 0;
}

static void mount_and_unmount(struct ev_loop* running, struct ev_loop* watching) {
  NEED(!mkdir("a", 0700) && !mkdir("b", 0700));
  put("a/f", "1");
  put("b/f", "55555");
  probe* watcher = watch_stat(watching, enter_scratch("a/f"), promptly);
  settle(running);
  NEED(!mount("cover", "a", "tmpfs", 0, NULL));
  expect_size(running, watcher, -1);
  put("a/f", "22");
  expect_size(running, watcher, 2);
  NEED(!umount("a"));
  expect_size(running, watcher, 1);

  /* The file system of a bind mount outlives it, so inotify says nothing of its end either. */
  static const char* const binds[][2] = {{"b", "a"}, {"b/f", "a/f"}};
  for (int i = 0; i < COUNT(binds); i++) {
    NEED(!mount(binds[i][0], binds[i][1], NULL, MS_BIND, NULL));
    expect_size(running, watcher, 5 + i);
    put("b/f", i ? "7777777" : "666666");
    expect_size(running, watcher, 6 + i);
    NEED(!umount2(binds[i][1], MNT_DETACH));
    expect_size(running, watcher, 1);
  }
  expect_sleep(running);
}

MOUNT_FAULT(over_the_path_and_off_again, every_backend, enter_own_mounts) {
  struct ev_loop* loop = new_loop(0);
  mount_and_unmount(loop, loop);
}

/* The kernel gives its notice to the first who asks, which could be the outer loop. */
MOUNT_FAULT(seen_from_an_embedded_loop, every_backend, enter_own_mounts) {
  struct ev_loop* outer = new_loop(0);
  static ev_embed embed;
  ev_embed_init(&embed, NULL, new_inner_loop());
  ev_embed_start(outer, &embed);
  mount_and_unmount(outer, embed.other);
}

MOUNT_FAULT(a_child_steals_no_notice, every_backend, enter_own_mounts) {
  NEED(!mkdir("a", 0700));
  put("a/f", "1");
  probe* watcher = watch_stat(new_loop(0), enter_scratch("a/f"), promptly);
  settle(watcher->loop);
  NEED(!mount("cover", "a", "tmpfs", 0, NULL));
  IN_CHILD expect_size(watcher->loop, watcher, -1);
  expect_size(watcher->loop, watcher, -1);
}

static void make_root(const char* folder, bool with_proc) {
  NEED(!chdir(folder) && !mkdir("proc", 0700) && !mkdir("a", 0700));
  if (with_proc) NEED(!mount("/proc", "proc", NULL, MS_BIND | MS_REC, NULL));
  NEED(!chroot("."));
}

MOUNT_FAULT(without_proc_the_path_is_polled, once, enter_own_mounts) {
  NEED(!mkdir("root", 0700) && !mkdir("root/b", 0700));
  put("root/b/f", "1");
  make_root("root", false);
  probe* watcher = watch_stat(new_loop(0), "/a/f", 0.1);
  NEED(!mount("/b", "/a", NULL, MS_BIND, NULL));
  expect_size(watcher->loop, watcher, 1);
  _exit(verdict_pass);
}

MOUNT_FAULT(an_overlay_written_through_its_mount, once, enter_overlay) {
  probe* watcher = watch_stat(new_loop(0), enter_scratch("merged/f"), promptly);
  put("merged/f", "22");
  expect_size(watcher->loop, watcher, 2);
  NEED(!unlink("merged/f"));
  expect_size(watcher->loop, watcher, -1);
  put("merged/f", "333");
  expect_size(watcher->loop, watcher, 3);
}

MOUNT_FAULT(an_overlay_written_in_its_layers, once, enter_overlay) {
  probe* watcher = watch_stat(new_loop(0), enter_scratch("merged/f"), 0.1);
  put("lower/f", "22");
  expect_size(watcher->loop, watcher, 2);
  put("merged/f", "333");
  expect_size(watcher->loop, watcher, 3);
  put("upper/f", "4444");
  expect_size(watcher->loop, watcher, 4);
}

/* As in a container: the root is an overlay, and the file is on a volume. */
MOUNT_FAULT(a_path_that_ends_on_a_local_file_system_is_not_polled, every_backend, enter_overlay) {
  make_root("merged", true);
  NEED(!mount("volume", "/a", "tmpfs", 0, NULL));
  probe* watcher = watch_stat(new_loop(0), "/a/f", 0.1);
  settle(watcher->loop);
  const double timeout = evx_next_timeout(watcher->loop);
  CHECK(timeout < 0 || timeout > 10);
  put("/a/f", "1");
  expect_size(watcher->loop, watcher, 1);
  _exit(verdict_pass);
}

FAULT(mounts, a_relative_path_follows_the_working_directory, every_backend) {
  enter_scratch("");
  NEED(!mkdir("a", 0700) && !mkdir("b", 0700));
  put("f", "1");
  put("a/f", "22");
  const int first = open(".", O_RDONLY);
  probe* watcher = watch_stat(new_loop(0), "f", 0.1);
  settle(watcher->loop);
  NEED(!chdir("a"));
  expect_size(watcher->loop, watcher, 2);
  NEED(!chdir("../b"));
  expect_size(watcher->loop, watcher, -1);
  NEED(!fchdir(first));
  expect_size(watcher->loop, watcher, 1);
}

static ev_tstamp pretended_time;
static ev_tstamp pretend(void* context) { return pretended_time; }

FAULT(mounts, notice_is_prompt_in_the_new_working_directory, once) {
  static const evx_clock clock = {sizeof clock, pretend, pretend, NULL};
  enter_scratch("");
  NEED(!mkdir("a", 0700));
  put("a/f", "1");
  struct ev_loop* loop = new_loop(0);
  evx_set_clock(loop, &clock, NULL);
  probe* watcher = watch_stat(loop, "f", 1.);
  NEED(!chdir("a"));
  pretended_time += 2;
  settle(loop);
  CHECK_EQ(watcher->as.stat.attr.st_size, 1);
  put("f", "22");
  settle(loop);
  CHECK_EQ(watcher->as.stat.attr.st_size, 2);
}
