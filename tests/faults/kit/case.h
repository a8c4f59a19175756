/* Fault cases: small C clients of libev.so.4 that each get a process of their own, because they
 * wreck it. `PROGRAM --list` names the cases, and `PROGRAM NAME` runs one. */
#pragma once

#include <errno.h>
#include <ev.h>
#include <evx.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* ---- Declaring a case ---- */

enum case_scope {
  every_backend,
  /* Needs interest that is kept in the kernel, so it is left out under poll and select. */
  kernel_backends,
  /* Chooses its own backend, or does not depend on one. */
  once,
};

void add_case(const char* group, const char* name, enum case_scope scope, void (*body)(void));

/* A case passes if its body returns. It is called GROUP.NAME. */
#define FAULT(group, name, scope)                             \
  static void name(void);                                     \
  __attribute__((constructor)) static void add_##name(void) { \
    add_case(#group, #name, scope, name);                     \
  }                                                           \
  static void name(void)

/* ---- Verdicts ---- */

enum verdict { verdict_pass, verdict_fail, verdict_setup, verdict_skip = 77 };

/* A case that closes its standard output points this elsewhere. */
extern int verdict_fd;

_Noreturn void finish(enum verdict verdict, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

/* Says which round of a loop is running, for the verdict. */
void note(const char* format, ...) __attribute__((format(printf, 1, 2)));

#define DONE(ok, ...) finish((ok) ? verdict_pass : verdict_fail, __VA_ARGS__)
#define NEED(x) ((x) ? (void)0 : finish(verdict_setup, "%s:%d: %s: %m", __FILE__, __LINE__, #x))
#define CHECK(x) ((x) ? (void)0 : finish(verdict_fail, "%s:%d: %s", __FILE__, __LINE__, #x))
#define CHECK_EQ(actual, expected) check_equal(actual, expected, __FILE__, __LINE__, #actual)
void check_equal(long actual, long expected, const char* file, int line, const char* text);

/* For limits on the address space, and for forks behind libc's back. */
void skip_under_sanitizers(void);

/* ---- Running the loop ---- */

/* Restarts the alarm that turns a hang into a verdict. */
void awaiting(const char* what, int line);

/* Starts no timer, so that nothing but the awaited event can wake the loop. */
#define RUN_UNTIL(loop, condition)                                                           \
  for (awaiting(__FILE__ ": " #condition, __LINE__), ev_invoke_pending(loop); !(condition);) \
  ev_run(loop, EVRUN_ONCE)

/* Runs the loop until a callback breaks it or the time is up. */
void run_for(struct ev_loop* loop, double seconds);
/* Runs the loop for the whole time, despite breaks. */
void run_through(struct ev_loop* loop, double seconds);
/* Runs a few iterations that do not block, so that changes reach the kernel. */
void settle(struct ev_loop* loop);
/* Fails if the loop spins, within an iteration or across many. */
void expect_sleep(struct ev_loop* loop);

/* The backend under test with these flags. LIBEV_FLAGS alone would replace them. */
unsigned with_backend(unsigned flags);
struct ev_loop* new_loop(unsigned flags);
/* One that can be embedded: on epoll, or on the backend under test where there is none. */
struct ev_loop* new_inner_loop(void);

double mono(void);
double cpu(void);
/* These move the clocks as this process reads them. */
extern long wall_shift_seconds;
extern long monotonic_shift_seconds;
extern long suspended_seconds;

/* ---- Processes and threads ---- */

/* Forks a child that cannot outlive the case. */
pid_t fork_child(void);
/* Fails unless the child exits with 0. */
void join_child(pid_t child);

/* Runs the block that follows in a child, and waits for it. */
#define IN_CHILD \
  for (pid_t child_ = fork_child(); child_ ? (join_child(child_), false) : true; exit(0))

/* A child that holds none of our descriptors and waits to be killed. */
pid_t spawn_sleeper(void);
/* A child that has exited already, and has not been reaped. */
pid_t spawn_zombie(int status);
pthread_t start_thread(void* (*body)(void*), void* argument);

/* ---- Descriptors and files ---- */

typedef struct channel {
  int reader;
  int writer;
} channel;

channel make_pipe(void);
channel make_sockets(void);
void put_byte(int fd);
int count_fds(void);
/* Skips the case if the hard limit is lower. */
void need_fds(rlim_t count);

/* Enters a fresh folder and returns the absolute path of `name` inside it. */
const char* enter_scratch(const char* name);
/* Overwrites the start of the file, which it creates if need be. */
void put(const char* path, const char* text);

/* ---- Shortages and sandboxes ---- */

/* Leaves exactly `spare` descriptor numbers free, until release_fds. */
void use_up_fds(int spare);
void release_fds(void);

enum { unlimited = -1 };

extern struct heap {
  /* Requests that will still be granted, or `unlimited`. */
  long budget;
  long refusals;
  long live_blocks;
  long live_bytes;
  long largest_request;
} heap;

/* Puts `heap` in charge of the library's memory. Call it before creating a loop. */
void use_metered_heap(void);

/* Makes one system call give the stated seccomp result in this process from now on. */
void deny(int number, unsigned result);
/* The same, for calls whose second argument is `command`. */
void deny_command(int number, unsigned command, unsigned result);
