/* Watchers of any type that record what they are told, so that one case can cover all types. */
#pragma once

#include "case.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof(__typeof__(*(array))[1])))

/* Its callback also breaks the loop. Fields that ev_init leaves alone start as garbage. */
typedef struct probe {
  union ev_any_watcher as;
  struct ev_loop* loop;
  /* EV_IO, EV_TIMER and so on. */
  int type;
  /* Callbacks without and with EV_ERROR, and what the last one saw. */
  int events;
  int errors;
  int revents;
  int errnum;
  /* Runs last in each callback. */
  void (*then)(struct probe* self);

  /* What a specimen watches. */
  channel pipe;
  pid_t parent_of_child;
  struct probe* inner;
  bool rests;
} probe;

/* Each returns a watcher on which start has been called. */
probe* watch_io(struct ev_loop* loop, int fd, int events);
probe* watch_timer(struct ev_loop* loop, double after, double repeat);
probe* watch_periodic(struct ev_loop* loop, double offset, double interval,
                      ev_tstamp (*reschedule)(ev_periodic*, ev_tstamp));
probe* watch_signal(struct ev_loop* loop, int number);
probe* watch_child(struct ev_loop* loop, pid_t child);
probe* watch_stat(struct ev_loop* loop, const char* path, double interval);
probe* watch_embed(struct ev_loop* loop, struct ev_loop* inner);
/* For the types that take no arguments. */
probe* watch(struct ev_loop* loop, int type);

/* Initialised as by ev_init alone, and not started. */
probe* new_probe(struct ev_loop* loop, int type);
void start(probe* self);
void stop(probe* self);
bool is_active(const probe* self);
const char* type_name(int type);

/* Waits until events and errors add up to `count`. */
void await_calls(probe* self, int count);
/* Waits for one more event, and fails on an error. */
void expect_event(probe* self);
/* Waits for EV_ERROR, and checks all that goes with it. An `errnum` of 0 accepts any cause. */
void expect_error(probe* self, int errnum);
/* Fails unless new io, timer and async watchers are served. */
void expect_working(struct ev_loop* loop);

/* ---- Specimens: probes that come with something to watch ---- */

/* Fork and cleanup come last: provoking them changes the whole loop. */
enum { type_count = 13, provokable_count = 11 };
extern const int all_types[type_count];

/* Not started. Its signal is SIGUSR1. */
probe* new_specimen(struct ev_loop* loop, int type);
/* Causes its event without opening a descriptor. */
void provoke(probe* self);
/* Stops it and releases what it watches. */
void free_specimen(probe* self);

/* Places in all_types, and among a zoo's members. */
enum { zoo_io = 0, zoo_timer = 1, zoo_child = 4, zoo_idle = 6, zoo_embed = 9 };

/* One specimen of each provokable type. */
typedef struct zoo {
  struct ev_loop* loop;
  probe* members[provokable_count];
} zoo;

zoo new_zoo(struct ev_loop* loop);
void start_zoo(zoo* self);
void stop_zoo(zoo* self);
void free_zoo(zoo* self);
/* Forgets earlier events, then provokes every member that has had no error. */
void provoke_zoo(zoo* self);
/* Waits until each member has had an event or an error, and returns how many had an error. */
int await_zoo(zoo* self);
/* Provokes every member, and fails unless all get their event. */
void expect_zoo_served(zoo* self);
/* Starts again the members that had an error. */
void revive_zoo(zoo* self);
