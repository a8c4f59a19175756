/* What the parts of the trace program share. main.c describes the program. */
#pragma once

#define _GNU_SOURCE
#include <ev.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT(a) ((int)(sizeof(a) / sizeof *(a)))

#ifdef VIRTUAL_CLOCK
enum { SIMULATED = 1 };
#define EPOCH 1700000000L
#else
enum { SIMULATED = 0 };
#define EPOCH 0L
#endif

enum {
  IO,
  TIMER,
  PERIODIC,
  IDLE,
  PREPARE,
  CHECK,
  ASYNC,
  SIGNAL,
  FORK,
  CLEANUP,
  SLOT_KINDS,
  EMBED = SLOT_KINDS,
  ONCE,
  KINDS
};
enum { SLOTS = 48 };

typedef struct {
  union ev_any_watcher u;
  int kind, index;
  int weak;   /* ev_unref was called after starting it */
  int stride; /* period used by the reschedule callback */
  char name[16];
} slot;

enum { PIPE_IN, PIPE_OUT, SOCKET };
typedef struct {
  int shape, fd, peer;
} channel;

struct once_state {
  int refs, has_fd, zero;
};
struct run_state {
  int flags;
  unsigned limit;
};

extern long ticks; /* simulated whole seconds */
extern uint64_t rng;

extern const char* const kind_name[KINDS];
extern const int kind_slots[SLOT_KINDS];

extern struct ev_loop *loop, *inner;
extern slot slots[SLOTS];
extern channel channels[4], inner_channel;
extern int channel_at[4]; /* priority + 2 -> channel */
extern int enabled[KINDS], flat_priorities, fork_check;

extern ev_async kicker;
extern ev_embed embed;
extern ev_io inner_io[2];
extern int embed_priority;

extern struct once_state onces[3];

extern const int signums[3];
extern unsigned signal_settles_at[3]; /* iteration that collects the last raise */

extern int budget, nesting, no_run, frozen, extra_refs, real_forks, hooked;
extern int cancelled;         /* a queued event was withdrawn since the last drain */
extern unsigned fork_ends_at; /* iteration that completes the last fork */
extern struct run_state runs[8];
extern int run_depth, want_break;

/* model.c */
long long quantise(double t);
int draw(int n);
int one_in(int n);
void die(const char* what);
unsigned patience(void);
void on_alarm(int signum);
int active(slot* s);
int pending(slot* s);
int top_level(void);
int fork_open(void);
void __attribute__((format(printf, 1, 2))) say(const char* format, ...);
const char* describe(slot* s);
slot* pick_of(int kind);
slot* pick(void);
slot* pick_pending(void);
void open_channel(channel* c);
void empty_fd(int fd);
void fill_fd(int fd);
void poke_fd(int fd);
channel* channel_for(int priority);

/* watchers.c */
int random_io_events(void);
double random_repeat(void);
void configure(slot* s);
void random_priority(slot* s);
int signal_watchers(int signum);
void start(slot* s);
int stop(slot* s);
void stop_kind(int kind);
void separate_deadlines(void);
void on_event(struct ev_loop* l, ev_watcher* w, int revents);
void on_once(int revents, void* arg);
void on_inner(struct ev_loop* l, ev_io* w, int revents);
void on_embed(struct ev_loop* l, ev_embed* w, int revents);
void on_kick(struct ev_loop* l, ev_async* w, int revents);
void on_release(struct ev_loop* l);
void on_acquire(struct ev_loop* l);
void on_invoke(struct ev_loop* l);
void run(int flags);

/* operations.c */
void op_feed(void);
void step(void);
