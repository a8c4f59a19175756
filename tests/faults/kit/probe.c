#include "probe.h"

/* clang-format off */
#define EACH_TYPE(X)                                                                              \
  X(EV_IO, io) X(EV_TIMER, timer) X(EV_PERIODIC, periodic) X(EV_SIGNAL, signal)                   \
  X(EV_CHILD, child) X(EV_STAT, stat) X(EV_IDLE, idle) X(EV_PREPARE, prepare) X(EV_CHECK, check)  \
  X(EV_EMBED, embed) X(EV_ASYNC, async) X(EV_FORK, fork) X(EV_CLEANUP, cleanup)
/* clang-format on */

#define AS_CONSTANT(type, name) type,
const int all_types[type_count] = {EACH_TYPE(AS_CONSTANT)};

const char* type_name(int type) {
#define AS_NAME(type, name) \
  case type: return #name;
  switch (type) { EACH_TYPE(AS_NAME) }
  return "?";
}

void start(probe* self) {
#define AS_START(type, name) \
  case type: ev_##name##_start(self->loop, &self->as.name); break;
  switch (self->type) { EACH_TYPE(AS_START) }
}

void stop(probe* self) {
#define AS_STOP(type, name) \
  case type: ev_##name##_stop(self->loop, &self->as.name); break;
  switch (self->type) { EACH_TYPE(AS_STOP) }
}

bool is_active(const probe* self) { return self->as.w.active != 0; }

static void record(struct ev_loop* loop, ev_watcher* watcher, int revents) {
  probe* self = (probe*)watcher;
  CHECK(loop == self->loop);
  self->revents = revents;
  if (revents & EV_ERROR) {
    CHECK(!is_active(self));
    self->errors++;
    self->errnum = evx_last_errno(loop);
  } else {
    self->events++;
  }
  /* A prepare watcher that always broke the loop would keep it from ever polling. */
  if (self->type != EV_PREPARE || self->events <= 1) ev_break(loop, EVBREAK_ONE);
  if (self->then) self->then(self);
}

probe* new_probe(struct ev_loop* loop, int type) {
  probe* self = calloc(1, sizeof *self);
  NEED(self);
  memset(&self->as, 0x5a, sizeof self->as);
  ev_init(&self->as.w, record);
  self->loop = loop;
  self->type = type;
  return self;
}

static probe* started(probe* self) {
  start(self);
  return self;
}

probe* watch(struct ev_loop* loop, int type) { return started(new_probe(loop, type)); }

probe* watch_io(struct ev_loop* loop, int fd, int events) {
  probe* self = new_probe(loop, EV_IO);
  ev_io_set(&self->as.io, fd, events);
  return started(self);
}

probe* watch_timer(struct ev_loop* loop, double after, double repeat) {
  probe* self = new_probe(loop, EV_TIMER);
  ev_timer_set(&self->as.timer, after, repeat);
  return started(self);
}

probe* watch_periodic(struct ev_loop* loop, double offset, double interval,
                      ev_tstamp (*reschedule)(ev_periodic*, ev_tstamp)) {
  probe* self = new_probe(loop, EV_PERIODIC);
  ev_periodic_set(&self->as.periodic, offset, interval, reschedule);
  return started(self);
}

probe* watch_signal(struct ev_loop* loop, int number) {
  probe* self = new_probe(loop, EV_SIGNAL);
  ev_signal_set(&self->as.signal, number);
  return started(self);
}

probe* watch_child(struct ev_loop* loop, pid_t child) {
  probe* self = new_probe(loop, EV_CHILD);
  ev_child_set(&self->as.child, child, 0);
  return started(self);
}

probe* watch_stat(struct ev_loop* loop, const char* path, double interval) {
  probe* self = new_probe(loop, EV_STAT);
  ev_stat_set(&self->as.stat, path, interval);
  return started(self);
}

probe* watch_embed(struct ev_loop* loop, struct ev_loop* inner) {
  probe* self = new_probe(loop, EV_EMBED);
  ev_embed_set(&self->as.embed, inner);
  return started(self);
}

void await_calls(probe* self, int count) {
  /* Nothing wakes the loop for a check watcher. */
  const int flags = self->type == EV_CHECK ? EVRUN_NOWAIT : EVRUN_ONCE;
  awaiting(type_name(self->type), __LINE__);
  ev_invoke_pending(self->loop);
  while (self->events + self->errors < count) ev_run(self->loop, flags);
}

void expect_event(probe* self) {
  const int errors = self->errors;
  await_calls(self, self->events + errors + 1);
  if (self->errors > errors)
    DONE(false, "ev_%s got EV_ERROR: %s", type_name(self->type), strerror(self->errnum));
}

void expect_error(probe* self, int errnum) {
  RUN_UNTIL(self->loop, self->errors > 0);
  if (self->type == EV_IO) CHECK_EQ(self->revents, EV_ERROR | EV_READ | EV_WRITE);
  CHECK(self->errnum != 0);
  if (errnum != 0) CHECK_EQ(self->errnum, errnum);
  settle(self->loop);
  CHECK_EQ(self->errors, 1);
  CHECK(!is_active(self) && !ev_is_pending(&self->as.w));
  stop(self);
  ev_verify(self->loop);
}

void expect_working(struct ev_loop* loop) {
  static const int types[] = {EV_IO, EV_TIMER, EV_ASYNC};
  for (int i = 0; i < COUNT(types); i++) {
    probe* specimen = started(new_specimen(loop, types[i]));
    settle(loop);
    provoke(specimen);
    expect_event(specimen);
    free_specimen(specimen);
  }
  ev_verify(loop);
}
