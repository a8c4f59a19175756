#include "probe.h"

static void drain(probe* self) {
  char bytes[64];
  while (read(self->pipe.reader, bytes, sizeof bytes) > 0) continue;
}

/* For a watcher that would keep the loop busy, or has nothing left to watch. */
static void rest(probe* self) {
  self->rests = !(self->revents & EV_ERROR);
  stop(self);
}

static void bury(probe* self) {
  if (!(self->revents & EV_ERROR)) self->parent_of_child = 0;
  rest(self);
}

static void sweep(probe* self) { ev_embed_sweep(self->loop, &self->as.embed); }

static void adopt_sleeper(probe* self) {
  const pid_t child = spawn_sleeper();
  ev_child_set(&self->as.child, child, 0);
  self->parent_of_child = getpid();
}

static const char* fresh_file(void) {
  static int serial;
  char name[48];
  snprintf(name, sizeof name, "specimen-%d-%d", getpid(), serial++);
  const char* path = enter_scratch(name);
  put(path, "x");
  return path;
}

probe* new_specimen(struct ev_loop* loop, int type) {
  probe* self = new_probe(loop, type);
  if (type == EV_IO) {
    self->pipe = make_pipe();
    ev_io_set(&self->as.io, self->pipe.reader, EV_READ);
    self->then = drain;
  } else if (type == EV_TIMER) {
    ev_timer_set(&self->as.timer, 0.005, 0.005);
  } else if (type == EV_PERIODIC) {
    ev_periodic_set(&self->as.periodic, 0., 0.005, NULL);
  } else if (type == EV_SIGNAL) {
    ev_signal_set(&self->as.signal, SIGUSR1);
  } else if (type == EV_CHILD) {
    adopt_sleeper(self);
    self->then = bury;
  } else if (type == EV_STAT) {
    const char* path = fresh_file();
    ev_stat_set(&self->as.stat, path, 0.1);
  } else if (type == EV_IDLE) {
    self->then = rest;
  } else if (type == EV_EMBED) {
    struct ev_loop* inner = new_inner_loop();
    self->inner = new_specimen(inner, EV_IO);
    start(self->inner);
    settle(inner);
    ev_embed_set(&self->as.embed, inner);
    self->then = sweep;
  }
  return self;
}

void provoke(probe* self) {
  if (self->type == EV_CHILD && self->parent_of_child != getpid()) {
    stop(self);
    adopt_sleeper(self);
    self->rests = true;
  }
  if (self->rests) {
    self->rests = false;
    start(self);
  }

  struct stat file;
  switch (self->type) {
    case EV_IO: put_byte(self->pipe.writer); break;
    case EV_SIGNAL: NEED(!raise(SIGUSR1)); break;
    case EV_CHILD: NEED(!kill(self->as.child.pid, SIGKILL) || errno == ESRCH); break;
    case EV_STAT:
      NEED(!stat(self->as.stat.path, &file) && !truncate(self->as.stat.path, file.st_size + 1));
      break;
    case EV_EMBED: self->inner->events = 0, provoke(self->inner); break;
    case EV_ASYNC: ev_async_send(self->loop, &self->as.async); break;
    case EV_FORK: ev_loop_fork(self->loop); break;
    default: break;
  }
}

void free_specimen(probe* self) {
  stop(self);
  if (self->type == EV_IO) {
    close(self->pipe.reader);
    close(self->pipe.writer);
  } else if (self->type == EV_CHILD && self->parent_of_child == getpid()) {
    /* Once the loop has reaped it, the number is no longer ours to kill. */
    const pid_t child = self->as.child.pid;
    if (waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0) waitpid(child, NULL, 0);
  } else if (self->type == EV_EMBED) {
    struct ev_loop* inner = self->inner->loop;
    free_specimen(self->inner);
    ev_loop_destroy(inner);
  }
  free(self);
}

zoo new_zoo(struct ev_loop* loop) {
  zoo self = {.loop = loop};
  for (int i = 0; i < provokable_count; i++) self.members[i] = new_specimen(loop, all_types[i]);
  return self;
}

static void for_each(zoo* self, void (*action)(probe*)) {
  for (int i = 0; i < provokable_count; i++) action(self->members[i]);
}

void start_zoo(zoo* self) { for_each(self, start); }
void stop_zoo(zoo* self) { for_each(self, stop); }
void free_zoo(zoo* self) { for_each(self, free_specimen); }

static void provoke_afresh(probe* self) {
  self->events = 0;
  if (is_active(self) || self->rests) provoke(self);
}

void provoke_zoo(zoo* self) { for_each(self, provoke_afresh); }

static bool has_answered(const probe* self) {
  if (self->errors) return true;
  return self->inner ? self->inner->events || self->inner->errors : self->events;
}

int await_zoo(zoo* self) {
  int failed = 0;
  for (int i = 0; i < provokable_count; i++) {
    probe* member = self->members[i];
    awaiting(type_name(member->type), __LINE__);
    for (ev_invoke_pending(self->loop); !has_answered(member);) ev_run(self->loop, EVRUN_ONCE);
  }
  for (int i = 0; i < provokable_count; i++) failed += self->members[i]->errors > 0;
  ev_verify(self->loop);
  return failed;
}

static void forbid_error(probe* self) {
  if (self->inner) forbid_error(self->inner);
  if (self->errors)
    DONE(false, "ev_%s got EV_ERROR: %s", type_name(self->type), strerror(self->errnum));
}

void expect_zoo_served(zoo* self) {
  provoke_zoo(self);
  await_zoo(self);
  for_each(self, forbid_error);
}

static void revive(probe* self) {
  if (self->inner) revive(self->inner);
  if (!self->errors) return;
  self->errors = 0;
  /* Its child may have been reaped since, so the next provocation brings a new one. */
  if (self->type == EV_CHILD && waitpid(self->as.child.pid, NULL, WNOHANG) != 0) {
    self->parent_of_child = 0;
    self->rests = true;
  } else {
    start(self);
  }
}

void revive_zoo(zoo* self) { for_each(self, revive); }
