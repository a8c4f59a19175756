/* The list of cases, their verdicts and the program's entry. */
#include "case.h"

#include <stdarg.h>

enum { most_cases = 512, patience_seconds = 20 };

static struct {
  char name[96];
  enum case_scope scope;
  void (*body)(void);
} cases[most_cases];
static int case_count;

int verdict_fd = STDOUT_FILENO;
static char current_note[160];
static const char* awaited = "the case";
static int awaited_line;

void add_case(const char* group, const char* name, enum case_scope scope, void (*body)(void)) {
  NEED(case_count < most_cases);
  snprintf(cases[case_count].name, sizeof cases->name, "%s.%s", group, name);
  cases[case_count].scope = scope;
  cases[case_count++].body = body;
}

void note(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(current_note, sizeof current_note, format, arguments);
  va_end(arguments);
}

void finish(enum verdict verdict, const char* format, ...) {
  static const char* const labels[] = {"PASS", "FAIL", "SETUP", [verdict_skip] = "SKIP"};
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(verdict_fd, "%s: %s [%s]\n", labels[verdict], text, current_note);
  exit(verdict);
}

void check_equal(long actual, long expected, const char* file, int line, const char* text) {
  if (actual != expected)
    finish(verdict_fail, "%s:%d: %s is %ld, not %ld", file, line, text, actual, expected);
}

void skip_under_sanitizers(void) {
#ifdef FAULTS_SANITIZED
  finish(verdict_skip, "a sanitizer's runtime cannot follow this case");
#endif
}

/* Cases abandon their loops and watchers. Those that look for leaks use the metered heap. */
int __lsan_is_turned_off(void) { return 1; }

void awaiting(const char* what, int line) {
  awaited = what;
  awaited_line = line;
  alarm(patience_seconds);
}

static void on_fatal(int number) {
  char text[512];
  /* NOLINTNEXTLINE(bugprone-signal-handler): plain strings and numbers take no lock. */
  snprintf(text, sizeof text, "FAIL: %s, at or after %s, line %d [%s]\n",
           number == SIGALRM ? "hung" : "aborted", awaited, awaited_line, current_note);
  const int status = write(verdict_fd, text, strlen(text)) < 0 ? verdict_setup : verdict_fail;
  /* An alarm can interrupt anything, so that running the exit handlers would be unsafe. */
  (number == SIGALRM ? _exit : exit)(status);
}

unsigned with_backend(unsigned flags) {
  const char* chosen = getenv("LIBEV_FLAGS");
  return flags | EVFLAG_NOENV | (chosen ? strtoul(chosen, NULL, 10) : 0);
}

static bool applies(enum case_scope scope) {
  const unsigned backend = with_backend(0) & EVBACKEND_MASK;
  if (scope == once) return backend == 0 || backend == EVBACKEND_EPOLL;
  return scope == every_backend || !(backend & (EVBACKEND_POLL | EVBACKEND_SELECT));
}

/* Sheds whatever was inherited from the program that runs the tests. */
static void start_clean(void) {
  closefrom(STDERR_FILENO + 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  for (int number = 1; number < SIGSEGV; number++)
    if (number != SIGBUS && number != SIGFPE) signal(number, SIG_DFL);
  for (int number = SIGSEGV + 1; number <= SIGSYS; number++) signal(number, SIG_DFL);
  signal(SIGALRM, on_fatal);
  signal(SIGABRT, on_fatal);
  NEED(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
  alarm(patience_seconds);
}

int main(int argc, char** argv) {
  const bool listing = argc == 2 && strcmp(argv[1], "--list") == 0;
  for (int i = 0; argc == 2 && i < case_count; i++) {
    if (listing && applies(cases[i].scope)) puts(cases[i].name);
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    start_clean();
    /* Only evloom has this function, so no case can pass on another libev.so.4. */
    note("evloom %s", evx_version());
    cases[i].body();
    DONE(true, "%s", cases[i].name);
  }
  if (!listing) fprintf(stderr, "usage: %s --list | CASE\n", argv[0]);
  return listing ? EXIT_SUCCESS : verdict_setup;
}
