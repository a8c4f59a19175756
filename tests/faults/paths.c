/* ev_stat follows a path, whatever becomes of the files, links and folders along it. */
#include <linux/capability.h>

#include "kit/probe.h"

/* A script is a list of steps, each a letter and its operands:
 *   d FOLDER       make          w FILE TEXT    write         r FROM TO    rename
 *   s TARGET LINK  link softly   h FILE LINK    link hard     x NAME       remove
 *   @ PATH         start watching
 *   = SIZE         the watcher must report this size; -1 is a missing file */
static void perform(char verb, const char* first, const char* second) {
  switch (verb) {
    case 'd': NEED(!mkdir(first, 0700)); break;
    case 'w': put(first, second); break;
    case 'r': NEED(!rename(first, second)); break;
    case 's': NEED(!symlink(*first == '/' ? enter_scratch(first + 1) : first, second)); break;
    case 'h': NEED(!link(first, second)); break;
    default: NEED(!remove(first));
  }
}

static long reported_size(const probe* watcher) {
  return watcher->as.stat.attr.st_nlink ? watcher->as.stat.attr.st_size : -1;
}

static void play_with(const char* script, unsigned flags, double interval) {
  enter_scratch("");
  struct ev_loop* loop = new_loop(flags);
  probe* watcher = NULL;
  char step[96];
  for (int length = 0; sscanf(script, " %95[^;];%n", step, &length) == 1; script += length) {
    char first[48], second[48];
    note("flags %#x, at \"%s\"", flags, step);
    NEED(sscanf(step + 1, "%47s %47s", first, second) >= 1);
    if (*step == '@') {
      watcher = watch_stat(loop, *first == '.' ? strdup(first) : enter_scratch(first), interval);
      settle(loop);
    } else if (*step == '=') {
      NEED(watcher);
      RUN_UNTIL(loop, watcher->events && reported_size(watcher) == strtol(first, NULL, 10));
      watcher->events = 0;
    } else {
      perform(*step, first, second);
    }
  }
}

/* The long interval leaves inotify alone to notice, and the flag leaves polling alone. */
static void play(const char* script) {
  IN_CHILD play_with(script, 0, 1000.);
  IN_CHILD play_with(script, EVFLAG_NOINOTIFY, 0.1);
}

#define SCRIPT(name, script) \
  FAULT(paths, name, once) { play(script); }

SCRIPT(created_removed_and_created_again, "@ f; w f 1; = 1; x f; = -1; w f 22; = 2; w f 333; = 3;")
SCRIPT(rotated, "w f 1; @ f; r f old; = -1; w f 22; = 2; w old 55555; w f 333; = 3;")
SCRIPT(renamed_away_and_back, "w f 1; @ f; r f g; = -1; w g 22; r g f; = 2; w f 333; = 3;")
SCRIPT(replaced_while_a_hard_link_lives, "w f 1; h f g; @ f; w n 22; r n f; = 2; w f 333; = 3;")
SCRIPT(written_through_a_hard_link, "d a; d b; w a/f 1; h a/f b/f; @ a/f; w b/f 22; = 2;")
SCRIPT(parents_appear_later, "@ a/b/c/f; d a; d a/b; d a/b/c; w a/b/c/f 1; = 1; w a/b/c/f 22; = 2;")
SCRIPT(parent_renamed, "d a; w a/f 1; @ a/f; r a b; = -1; r b a; = 1; w a/f 22; = 2;")
SCRIPT(parent_removed_and_made_again,
       "d a; w a/f 1; @ a/f; x a/f; x a; = -1; d a; w a/f 22; = 2; w a/f 333; = 3;")
SCRIPT(grandparent_swapped,
       "d a; d a/b; w a/b/f 1; d n; d n/b; w n/b/f 22; @ a/b/f; r a old; r n a; = 2;"
       "w a/b/f 333; = 3;")
SCRIPT(parent_is_a_file_at_first, "w a 1; @ a/f; x a; d a; w a/f 22; = 2;")
SCRIPT(link_swapped_twice,
       "d a; d b; w a/f 1; w b/f 22; s a l; @ l/f; s b n; r n l; = 2; w b/f 333; = 3;"
       "s a n; r n l; = 1;")
SCRIPT(link_in_a_chain_swapped,
       "d a; d b; d c; w a/f 1; w b/f 22; s ../a c/data; s c/data l; @ l/f; s ../b c/n;"
       "r c/n c/data; = 2; w b/f 333; = 3;")
SCRIPT(absolute_link_loses_its_target,
       "d a; d a/b; w a/b/f 1; s /a/b l; @ l/f; r a z; = -1; d a; d a/b; w a/b/f 22; = 2;")
SCRIPT(dangling_link_gains_a_target, "s a l; @ l/f; d a; w a/f 1; = 1;")
SCRIPT(watched_link_swapped, "w a 1; w bbb 1; s a l; @ l; s bbb n; r n l; = 3;")
SCRIPT(relative_path_with_dots, "d a; d b; w b/f 1; @ ./a/..//b/./f; w b/f 22; = 2; x a; = -1;")

static probe* watch_promptly(struct ev_loop* loop, const char* name) {
  return watch_stat(loop, enter_scratch(name), 1000.);
}

FAULT(paths, changes_that_keep_the_size, every_backend) {
  const char* path = enter_scratch("f");
  put(path, "0");
  for (int round = 0; round < 2; round++) {
    probe* watcher = watch_stat(new_loop(round ? EVFLAG_NOINOTIFY : 0), path, round ? 0.1 : 1e3);
    for (long step = 1; step <= 2; step++) {
      NEED(!utimensat(AT_FDCWD, path, (struct timespec[]){{5, 0}, {5, round * 2 + step}}, 0));
      expect_event(watcher);
    }
    NEED(!chmod(path, round ? 0600 : 0400));
    expect_event(watcher);
  }
}

FAULT(paths, a_folder_gains_and_loses_an_entry, every_backend) {
  probe* watcher = watch_promptly(new_loop(0), "");
  NEED(!mkdir("a", 0700));
  expect_event(watcher);
  NEED(!rmdir("a"));
  expect_event(watcher);
}

FAULT(paths, a_folder_gets_another_time, once) {
  probe* watcher = watch_promptly(new_loop(0), "");
  NEED(!utimensat(AT_FDCWD, ".", (struct timespec[]){{0, UTIME_OMIT}, {5, 0}}, 0));
  expect_event(watcher);
}

/* Without its capabilities, root too is bound by the owner's permissions. */
static void drop_capabilities(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  NEED(!syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}));
}

FAULT(paths, a_file_that_cannot_be_read, once) {
  drop_capabilities();
  put(enter_scratch("f"), "1");
  put("new", "22");
  NEED(!chmod("f", 0) && !chmod("new", 0));
  probe* watcher = watch_promptly(new_loop(0), "f");
  NEED(!rename("new", "f"));
  expect_event(watcher);
  NEED(!chmod("f", 0600));
  expect_event(watcher);
  put("f", "333");
  RUN_UNTIL(watcher->loop, reported_size(watcher) == 3);
}

FAULT(paths, behind_a_folder_that_cannot_be_listed, once) {
  drop_capabilities();
  enter_scratch("");
  NEED(!mkdir("a", 0700) && !mkdir("a/b", 0700));
  put("a/b/f", "1");
  NEED(!chmod("a", 0));
  probe* watcher = watch_promptly(new_loop(0), "a/b/f");
  NEED(!chmod("a", 0100));
  RUN_UNTIL(watcher->loop, reported_size(watcher) == 1);
  put("a/b/f", "22");
  RUN_UNTIL(watcher->loop, reported_size(watcher) == 2);
  NEED(!rename("a", "z") && !chmod("z", 0700));
  RUN_UNTIL(watcher->loop, reported_size(watcher) == -1);
}

FAULT(paths, stopping_one_leaves_those_that_share_its_files, every_backend) {
  struct ev_loop* loop = new_loop(0);
  put(enter_scratch("f"), "1");
  NEED(!link("f", "g"));
  probe* others[] = {watch_promptly(loop, "f"), watch_promptly(loop, "g"), watch_promptly(loop, ""),
                     watch_promptly(loop, "missing")};
  probe* watcher = watch_promptly(loop, "f");
  for (int i = 0; i < COUNT(others); i++) {
    stop(others[i]);
    provoke(watcher);
    expect_event(watcher);
  }
  NEED(!rename("g", "missing") && !unlink("f"));
  RUN_UNTIL(loop, reported_size(watcher) == -1);
}

FAULT(paths, the_notice_queue_overflows, once) {
  struct ev_loop* loop = new_loop(0);
  probe* noisy[] = {new_specimen(loop, EV_STAT), new_specimen(loop, EV_STAT)};
  probe* quiet = watch_promptly(loop, "quiet");
  for (int i = 0; i < COUNT(noisy); i++) start(noisy[i]);
  settle(loop);
  /* The kernel merges equal neighbours, and keeps 16,384 notices by default. */
  for (int i = 0; i < 17000; i++) NEED(!chmod(noisy[i % 2]->as.stat.path, 0600));
  put("quiet", "1");
  RUN_UNTIL(loop, reported_size(quiet) == 1);
  put("quiet", "22");
  RUN_UNTIL(loop, reported_size(quiet) == 2);
}

FAULT(paths, changed_while_the_loop_was_between_queues, every_backend) {
  probe* watcher = watch_promptly(new_loop(0), "f");
  settle(watcher->loop);
  put("f", "1");
  ev_loop_fork(watcher->loop);
  expect_event(watcher);
  IN_CHILD {
    put("f", "22");
    RUN_UNTIL(watcher->loop, reported_size(watcher) == 2);
  }
  RUN_UNTIL(watcher->loop, reported_size(watcher) == 2);
}

FAULT(paths, a_pseudo_file_system_is_polled, once) {
  char path[32];
  const pid_t child = spawn_sleeper();
  snprintf(path, sizeof path, "/proc/%d", child);
  probe* watcher = watch_stat(new_loop(0), path, 0.1);
  NEED(watcher->as.stat.attr.st_nlink && !kill(child, SIGKILL) && wait(NULL) == child);
  RUN_UNTIL(watcher->loop, reported_size(watcher) == -1);
}

FAULT(paths, a_busy_neighbour_causes_no_callback, once) {
  put(enter_scratch("f"), "1");
  probe* watcher = watch_promptly(new_loop(0), "f");
  for (int i = 0; i < 50; i++) put("neighbour", "1"), unlink("neighbour"), settle(watcher->loop);
  expect_sleep(watcher->loop);
  CHECK_EQ(watcher->events, 0);
}
