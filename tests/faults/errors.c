/* Explaining a failure: the last error, the hook, the line on stderr, and the switch that aborts.
 */
#include <ctype.h>
#include <sys/mman.h>

#include "kit/probe.h"

static char* captured;

static void capture_stderr(void) {
  enum { size = 1 << 20 };
  const int file = memfd_create("stderr", 0);
  NEED(file >= 0 && !ftruncate(file, size) && dup2(file, STDERR_FILENO) == STDERR_FILENO);
  captured = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
  NEED(captured != MAP_FAILED && !close(file));
}

static int captured_lines(void) {
  int lines = 0;
  for (const char* byte = captured; *byte; byte++) lines += *byte == '\n';
  return lines;
}

static const char* last_error(struct ev_loop* loop) {
  static char text[256];
  CHECK(evx_last_error(loop, text, sizeof text) < sizeof text);
  return text;
}

static void expect_words(const char* text, const char* first, const char* second) {
  if (!strcasestr(text, first) || !strcasestr(text, second))
    DONE(false, "\"%s\" lacks \"%s\" or \"%s\"", text, first, second);
}

FAULT(errors, there_is_none_at_first, once) {
  struct ev_loop* loop = new_loop(0);
  expect_working(loop);
  CHECK(!evx_last_errno(loop) && !*last_error(loop));
  CHECK(!evx_last_errno(NULL) && !*last_error(NULL));
}

static void expect_sentence(probe* bad, const char* cause) {
  char name[32];
  snprintf(name, sizeof name, "ev_%s", type_name(bad->type));
  expect_error(bad, 0);
  expect_words(last_error(bad->loop), name, cause);
}

FAULT(errors, the_sentence_names_the_watcher_and_the_cause, every_backend) {
  struct ev_loop* loop = new_loop(0);
  expect_sentence(watch_io(loop, -1, EV_READ), "-1");
  expect_sentence(watch_io(loop, 222, EV_READ), "222");
  expect_sentence(watch_io(loop, 0, EV_TIMER), "events");
  expect_sentence(watch_timer(loop, NAN, 0.), "not a number");
  expect_sentence(watch_timer(loop, 0., -1.), "repeat");
  expect_sentence(watch_periodic(loop, 0., -1., NULL), "interval");
  expect_sentence(watch_signal(loop, 1000), "1000");
  expect_sentence(watch_stat(loop, NULL, 0.), "path");
  expect_sentence(watch_embed(loop, loop), "embed");
  evx_counters counters = {.size = sizeof counters};
  evx_read_counters(loop, &counters);
  CHECK_EQ(counters.errors, 9);
  CHECK_EQ(evx_last_errno(new_loop(0)), 0);
}

FAULT(errors, a_shortage_is_explained_without_memory, every_backend) {
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  heap.budget = 0;
  expect_sentence(watch_timer(loop, 1., 0.), "memory");
  CHECK(!ev_loop_new(0));
  expect_words(last_error(NULL), "loop", "memory");
}

static void check_own_sentence(probe* self) {
  char number[16];
  snprintf(number, sizeof number, "%d",
           self->type == EV_IO ? self->as.io.fd : self->as.signal.signum);
  expect_words(last_error(self->loop), type_name(self->type), number);
  CHECK_EQ(self->errnum, self->type == EV_IO ? EBADF : EINVAL);
}

FAULT(errors, each_callback_reads_its_own, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* bad[200];
  for (int i = 0; i < COUNT(bad); i++) {
    bad[i] = i % 2 ? watch_io(loop, 300 + i, EV_READ) : watch_signal(loop, 300 + i);
    bad[i]->then = check_own_sentence;
  }
  for (int i = 0; i < COUNT(bad); i++) RUN_UNTIL(loop, bad[i]->errors);
}

static int refusals;
static void count_refusal(struct ev_loop* loop, ev_watcher* watcher, int revents) {
  refusals += (revents & EV_ERROR) != 0;
}

FAULT(errors, one_is_the_event_that_a_single_iteration_waits_for, every_backend) {
  use_metered_heap();
  for (int round = 0; round < 3; round++) {
    note("round %d", round);
    struct ev_loop* loop = new_loop(0);
    watch(loop, EV_ASYNC);
    probe* bad = round == 0   ? watch_io(loop, -1, EV_READ)
                 : round == 1 ? watch_signal(loop, 0)
                              : (heap.budget = 0, watch_timer(loop, 1., 0.));
    /* A probe's own callback would break the loop. */
    ev_set_cb(&bad->as.w, count_refusal);
    ev_run(loop, EVRUN_ONCE);
    CHECK_EQ(refusals, round + 1);
    heap.budget = unlimited;
    probe* timer = watch_timer(loop, 0.005, 0.);
    ev_run(loop, EVRUN_ONCE);
    CHECK_EQ(timer->events, 1);
  }
}

FAULT(errors, the_sentence_is_cut_as_by_snprintf, once) {
  struct ev_loop* loop = watch_timer(new_loop(0), NAN, 0.)->loop;
  const char* whole = last_error(loop);
  char cut[] = "........";
  CHECK_EQ(evx_last_error(loop, NULL, 0), strlen(whole));
  CHECK_EQ(evx_last_error(loop, cut, 5), strlen(whole));
  CHECK(!strncmp(cut, whole, 4) && !strcmp(cut + 5, "...") && strlen(cut) == 4);
}

FAULT(errors, a_path_cannot_stretch_or_break_the_line, once) {
  static char path[2000] = "/\033[2J\nname";
  memset(path + strlen(path), 'a', 1500);
  capture_stderr();
  probe* bad = watch_stat(new_loop(0), path, NAN);
  for (const char* byte = last_error(bad->loop); *byte; byte++) CHECK(isprint(*byte));
  CHECK(captured_lines() <= 1 && !strchr(captured, '\033'));
}

static struct {
  int calls, errnum;
  struct ev_loop* loop;
  void* watcher;
  char text[256];
} hooked;

static void hook(struct ev_loop* loop, void* watcher, int errnum, const char* text) {
  hooked.calls++;
  hooked.loop = loop;
  hooked.watcher = watcher;
  hooked.errnum = errnum;
  snprintf(hooked.text, sizeof hooked.text, "%s", text);
}

FAULT(errors, the_hook_receives_each_in_place_of_stderr, every_backend) {
  capture_stderr();
  evx_set_error_cb(hook);
  struct ev_loop* loop = new_loop(0);
  for (int i = 1; i <= 200; i++) {
    probe* bad = i % 2 ? watch_timer(loop, NAN, 0.) : watch_io(loop, 200, EV_READ);
    expect_error(bad, 0);
    CHECK(hooked.calls == i && hooked.loop == loop && hooked.watcher == bad);
    CHECK(hooked.errnum == bad->errnum && !strcmp(hooked.text, last_error(loop)));
  }
  CHECK(!ev_loop_new(EVBACKEND_DEVPOLL | EVFLAG_NOENV));
  CHECK(hooked.calls == 201 && !hooked.loop && !hooked.watcher);
  CHECK_EQ(captured_lines(), 0);
  evx_set_error_cb(NULL);
  watch_timer(loop, NAN, 0.);
  CHECK(hooked.calls == 201 && captured_lines() == 1);
}

FAULT(errors, misuse_writes_one_line_and_a_flood_few, once) {
  capture_stderr();
  probe* bad = watch_io(new_loop(0), -1, EV_READ);
  expect_error(bad, EBADF);
  CHECK_EQ(captured_lines(), 1);
  expect_words(captured, "evloom", last_error(bad->loop));
  for (int i = 0; i < 10000; i++) start(bad), stop(bad);
  /* Ten lines in ten seconds, and the flood may straddle two such windows. */
  CHECK(captured_lines() <= 20 && strstr(captured, "more errors"));
  const int lines = captured_lines();
  monotonic_shift_seconds = 11;
  start(bad);
  CHECK_EQ(captured_lines(), lines + 1);
}

FAULT(errors, a_healthy_program_prints_nothing, every_backend) {
  capture_stderr();
  zoo all = new_zoo(EV_DEFAULT);
  start_zoo(&all);
  expect_zoo_served(&all);
  ev_loop_fork(all.loop);
  expect_zoo_served(&all);
  ev_loop_destroy(all.loop);
  CHECK_EQ(captured_lines(), 0);
}

FAULT(errors, a_dead_or_full_stderr_neither_kills_nor_blocks, once) {
  for (int round = 0; round < 3; round++) {
    IN_CHILD {
      note("round %d", round);
      const channel ends = make_pipe();
      while (write(ends.writer, (char[4096]){0}, 4096) > 0) continue;
      NEED(!fcntl(ends.writer, F_SETFL, 0) && dup2(ends.writer, STDERR_FILENO) == STDERR_FILENO);
      if (round) close(round == 1 ? ends.reader : STDERR_FILENO);
      expect_error(watch_timer(new_loop(0), NAN, 0.), EINVAL);
    }
  }
}

/* Returns the wait status of another case of this program. */
static int run_case_with(const char* setting, const char* name) {
  const pid_t child = fork_child();
  if (child == 0) {
    NEED(!setenv("EVLOOM_ABORT", setting, 1) && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
    execl("/proc/self/exe", "case", name, NULL);
    _exit(verdict_setup);
  }
  int status = 0;
  NEED(waitpid(child, &status, 0) == child);
  return status;
}

FAULT(errors, one_switch_turns_them_into_aborts, once) {
  capture_stderr();
  CHECK_EQ(run_case_with("1", "errors.there_is_none_at_first"), 0);
  CHECK_EQ(run_case_with("0", "reported.io_negative_fd"), 0);
  CHECK_EQ(run_case_with("", "reported.io_negative_fd"), 0);
  CHECK(!strstr(captured, "aborted"));
  CHECK(run_case_with("1", "reported.timer_negative_repeat") != 0);
  expect_words(captured, "repeat", "aborted");
}

FAULT(errors, flags_as_people_type_them, once) {
  static const struct {
    const char* text;
    unsigned backend;
  } readable[] = {
      {"2", EVBACKEND_POLL},          {" 2 ", EVBACKEND_POLL},
      {"0x2", EVBACKEND_POLL},        {"0X1", EVBACKEND_SELECT},
      {"Poll", EVBACKEND_POLL},       {"SELECT", EVBACKEND_SELECT},
      {"0", EVBACKEND_EPOLL},         {"EVBACKEND_POLL | evflag_noinotify", EVBACKEND_POLL},
      {"select,poll", EVBACKEND_POLL}};
  capture_stderr();
  for (int i = 0; i < COUNT(readable); i++) {
    note("\"%s\"", readable[i].text);
    setenv("LIBEV_FLAGS", readable[i].text, 1);
    CHECK_EQ(ev_backend(ev_loop_new(EVBACKEND_EPOLL)), readable[i].backend);
  }
  CHECK_EQ(captured_lines(), 0);
  static const char* const nonsense[] = {"banana",
                                         "a_word_that_is_far_too_long_to_be_shown_whole_\x80",
                                         "\x80",
                                         "-1",
                                         "0x",
                                         "2x",
                                         "99999999999999999999",
                                         "\033[2J\n"};
  for (int i = 0; i < COUNT(nonsense); i++) {
    note("nonsense %d", i);
    setenv("LIBEV_FLAGS", nonsense[i], 1);
    CHECK_EQ(ev_backend(ev_loop_new(EVBACKEND_POLL)), EVBACKEND_POLL);
    if (i == 0) CHECK(captured_lines() == 1 && strstr(captured, "LIBEV_FLAGS"));
  }
  CHECK(!strchr(captured, '\033'));
}
