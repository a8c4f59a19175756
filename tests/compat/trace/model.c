/* The clock, the random numbers, the descriptors, and the state that each line shows. */
#include "trace.h"

long ticks;
#ifdef VIRTUAL_CLOCK
int clock_gettime(clockid_t id, struct timespec* ts) {
  int wall = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE;
  ts->tv_sec = (wall ? EPOCH : 5000) + ticks;
  ts->tv_nsec = 0;
  return 0;
}
int gettimeofday(struct timeval* tv, void* zone) {
  (void)zone;
  tv->tv_sec = EPOCH + ticks;
  tv->tv_usec = 0;
  return 0;
}
#endif

/* Durations are printed in 1/512 s (simulated) or in units of 100 s (real). */
long long quantise(double t) {
  t = SIMULATED ? t * 512 : t / 100;
  return (long long)(t < 0 ? t - .5 : t + .5);
}

/* ---- random numbers: never draw twice in one expression ---- */

uint64_t rng;
int draw(int n) {
  rng = rng * 6364136223846793005ULL + 1442695040888963407ULL;
  uint64_t x = (rng ^ rng >> 29) * 0xbf58476d1ce4e5b9ULL;
  return (int)((x >> 33) % (unsigned)n);
}
int one_in(int n) { return !draw(n); }

/* ---- the model ---- */

const char* const kind_name[KINDS] = {"io",    "timer",  "periodic", "idle",    "prepare", "check",
                                      "async", "signal", "fork",     "cleanup", "embed",   "once"};
const int kind_slots[SLOT_KINDS] = {9, 8, 4, 4, 4, 4, 4, 5, 3, 3};

struct ev_loop *loop, *inner;
slot slots[SLOTS];
channel channels[4], inner_channel;
int channel_at[4];
int enabled[KINDS], flat_priorities, fork_check;

ev_async kicker;
ev_embed embed;
ev_io inner_io[2];
int embed_priority = 99;

struct once_state onces[3];

const int signums[3] = {SIGUSR1, SIGUSR2, SIGWINCH};
unsigned signal_settles_at[3];

int budget, nesting, no_run, frozen, extra_refs, real_forks, hooked;
int cancelled;
unsigned fork_ends_at;
struct run_state runs[8];
int run_depth, want_break;

void die(const char* what) {
  perror(what);
  exit(2);
}

unsigned patience(void) {
  const char* s = getenv("TRACE_SECONDS");
  return s ? atoi(s) : 10;
}

void on_alarm(int signum) {
  (void)signum;
  fflush(stdout);
  if (write(1, "STUCK\n", 6) < 0) {
  }
  _exit(3);
}

int active(slot* s) { return ev_is_active(&s->u.w) != 0; }
int pending(slot* s) { return ev_is_pending(&s->u.w) != 0; }
int top_level(void) { return !nesting && !run_depth; }
int fork_open(void) { return ev_iteration(loop) < fork_ends_at; }

/* Every line ends with the sets of active and of pending watchers. */
void say(const char* format, ...) {
  unsigned long long a = 0, p = 0;
  va_list args;
  for (int i = 0; i < SLOTS; i++) {
    a |= (unsigned long long)active(slots + i) << i;
    p |= (unsigned long long)pending(slots + i) << i;
  }
  printf("%*s", 2 * (nesting + run_depth), "");
  va_start(args, format);
  vprintf(format, args);
  va_end(args);
  printf(" | a=%llx p=%llx\n", a, p);
}

const char* describe(slot* s) {
  static char text[120];
  int n = sprintf(text, "%s pri=%d", s->name, ev_priority(&s->u.w));
  if (s->kind == IO)
    sprintf(text + n, " events=%x", s->u.io.events);
  else if (s->kind == TIMER)
    sprintf(text + n, " left=%lld repeat=%lld", quantise(ev_timer_remaining(loop, &s->u.timer)),
            quantise(s->u.timer.repeat));
  else if (s->kind == PERIODIC && active(s))
    sprintf(text + n, " at=%lld", quantise(ev_periodic_at(&s->u.periodic) - EPOCH));
  else if (s->kind == ASYNC)
    sprintf(text + n, " sent=%d", ev_async_pending(&s->u.async) != 0);
  else if (s->kind == SIGNAL)
    sprintf(text + n, " signum=%d", s->u.signal.signum);
  return text;
}

slot* pick_of(int kind) {
  int first = 0;
  if (!enabled[kind]) return NULL;
  for (int k = 0; k < kind; k++) first += kind_slots[k];
  return slots + first + draw(kind_slots[kind]);
}

slot* pick(void) {
  for (int tries = 0; tries < 100; tries++) {
    slot* s = slots + draw(SLOTS);
    if (enabled[s->kind]) return s;
  }
  return NULL;
}

/* Prefers a watcher with a queued event, where there is one. */
slot* pick_pending(void) {
  int from = draw(SLOTS);
  for (int i = 0; i < SLOTS; i++)
    if (pending(slots + (from + i) % SLOTS)) return slots + (from + i) % SLOTS;
  return pick();
}

/* ---- descriptors ---- */

void open_channel(channel* c) {
  int ends[2], small = 1, mine = c->shape == PIPE_OUT;
  if (c->shape == SOCKET ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends)
                         : pipe2(ends, O_NONBLOCK))
    die("channel");
  if (c->shape == SOCKET) setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
  if (c->fd > 0) { /* same number, new file */
    if (dup2(ends[mine], c->fd) < 0) die("dup2");
    close(ends[mine]);
    if (c->peer >= 0) close(c->peer);
  } else
    c->fd = ends[mine];
  c->peer = ends[!mine];
}

static char junk[65536];
void empty_fd(int fd) {
  while (read(fd, junk, sizeof junk) > 0) {
  }
}
void fill_fd(int fd) {
  while (write(fd, junk, sizeof junk) > 0) {
  }
}
void poke_fd(int fd) {
  if (write(fd, "", 1) < 0) {
  }
}
channel* channel_for(int priority) { return channels + channel_at[priority + 2]; }
