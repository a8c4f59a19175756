/* What libev's manual forbids and programs do anyway. None of it may harm another watcher. */
#include "kit/probe.h"

FAULT(misuse, stopped_on_the_wrong_loop, every_backend) {
  struct ev_loop* empty = new_loop(0);
  zoo busy = new_zoo(new_loop(0));
  start_zoo(&busy);
  for (int i = 0; i < type_count * 2; i++) {
    note("%s", type_name(all_types[i / 2]));
    struct ev_loop* home = new_loop(0);
    probe* stray = new_specimen(home, all_types[i / 2]);
    start(stray);
    ev_feed_event(home, &stray->as.w, EV_CUSTOM);
    stray->loop = i % 2 ? empty : busy.loop;
    stop(stray);
    CHECK(!is_active(stray) && !ev_is_pending(&stray->as.w));
  }
  CHECK(!ev_run(empty, 0));
  expect_zoo_served(&busy);
}

FAULT(misuse, stopped_again_without_a_loop, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < type_count; i++) {
    note("%s", type_name(all_types[i]));
    probe* finished = new_specimen(loop, all_types[i]);
    start(finished);
    stop(finished);
    finished->loop = NULL;
    stop(finished);
    CHECK(!is_active(finished) && !ev_is_pending(&finished->as.w));
  }
}

FAULT(misuse, carried_over_from_a_destroyed_loop, every_backend) {
  zoo all = new_zoo(EV_DEFAULT);
  start_zoo(&all);
  for (int i = 0; i < provokable_count; i++) ev_feed_event(all.loop, all.members[i], EV_CUSTOM);
  ev_loop_destroy(all.loop);
  CHECK(EV_DEFAULT == all.loop);
  zoo heirs = new_zoo(all.loop);
  start_zoo(&heirs);
  for (int i = 0; i < provokable_count; i += 2) ev_feed_event(all.loop, all.members[i], EV_CUSTOM);
  stop_zoo(&all);
  ev_timer_set(&all.members[zoo_timer]->as.timer, 0., 0.005);
  start_zoo(&all);
  expect_zoo_served(&all);
  expect_zoo_served(&heirs);
}

static void destroy_own_loop(probe* self) { ev_loop_destroy(self->loop); }

FAULT(misuse, the_default_loop_destroyed_by_its_own_callback, every_backend) {
  static const int types[] = {EV_PREPARE, EV_TIMER, EV_ASYNC};
  for (int i = 0; i < COUNT(types); i++) {
    struct ev_loop* loop = EV_DEFAULT;
    probe* last = new_specimen(loop, types[i]);
    last->then = destroy_own_loop;
    start(last);
    provoke(last);
    ev_run(loop, 0);
    CHECK(last->events == 1 && !EV_DEFAULT_UC);
    /* As an exit handler would. */
    stop(last);
    ev_loop_destroy(loop);
  }
  expect_working(EV_DEFAULT);
}

FAULT(misuse, an_io_watcher_set_again_while_active, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watcher = new_specimen(loop, EV_IO);
  probe* neighbour = watch_io(loop, watcher->pipe.reader, EV_READ);
  start(watcher);
  for (int fd = 0; fd <= 5000; fd += 5000) {
    ev_io_set(&watcher->as.io, fd, EV_READ);
    stop(watcher);
    ev_io_set(&watcher->as.io, watcher->pipe.reader, EV_READ);
    start(watcher);
  }
  watcher->as.w.active = 0;
  start(watcher);
  provoke(watcher);
  RUN_UNTIL(loop, watcher->events == 1 && neighbour->events == 1);
  stop(watcher);
  stop(neighbour);
  CHECK(!ev_run(loop, 0));
}

FAULT(misuse, an_embedded_loop_destroyed_first, every_backend) {
  probe* embed = new_specimen(new_loop(0), EV_EMBED);
  start(embed);
  settle(embed->loop);
  ev_loop_destroy(embed->inner->loop);
  ev_loop_fork(embed->loop);
  expect_working(embed->loop);
  expect_sleep(embed->loop);
  stop(embed);
  CHECK(!ev_run(embed->loop, 0));
}

FAULT(misuse, an_embed_without_a_callback_is_refused_quietly, every_backend) {
  struct ev_loop* loop = new_loop(0);
  ev_embed embed;
  ev_embed_init(&embed, NULL, NULL);
  ev_embed_start(loop, &embed);
  CHECK(!ev_is_active(&embed) && evx_last_errno(loop) == EINVAL && !ev_run(loop, 0));
}

FAULT(misuse, a_long_circle_of_embedded_loops, once) {
  struct ev_loop* loops[] = {new_loop(0), new_loop(0), new_loop(0)};
  ev_embed embeds[2];
  for (int i = 0; i < COUNT(embeds); i++) {
    ev_embed_init(&embeds[i], NULL, loops[i + 1]);
    ev_embed_start(loops[i], &embeds[i]);
  }
  settle(loops[0]);
  probe* closing = watch_embed(loops[2], loops[0]);
  RUN_UNTIL(loops[0], closing->errors);
  CHECK_EQ(closing->errnum, ELOOP);
  probe* deepest = new_specimen(loops[2], EV_IO);
  start(deepest);
  ev_loop_fork(loops[0]);
  settle(loops[0]);
  provoke(deepest);
  RUN_UNTIL(loops[0], deepest->events);
}

FAULT(misuse, restarted_before_its_error_is_delivered, every_backend) {
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  for (int round = 0; round < 2; round++) {
    heap.budget = round ? unlimited : 0;
    probe* timer = watch_timer(loop, NAN, 0.);
    heap.budget = unlimited;
    ev_timer_set(&timer->as.timer, 0., 0.);
    start(timer);
    expect_event(timer);
  }
}

FAULT(misuse, a_stat_call_on_a_watcher_without_a_path, once) {
  probe* watcher = watch_stat(new_loop(0), NULL, 0.);
  ev_stat_stat(watcher->loop, &watcher->as.stat);
  CHECK_EQ(watcher->as.stat.attr.st_nlink, 0);
}

FAULT(misuse, a_watcher_on_a_number_that_was_the_loops, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* bell = watch(loop, EV_ASYNC);
  run_for(loop, 2e-4);
  closefrom(3);
  probe* heirs[4];
  for (int i = 0; i < COUNT(heirs); i++) heirs[i] = watch_io(loop, eventfd(0, 0), EV_READ);
  settle(loop);
  for (int i = 0; i < COUNT(heirs); i++) {
    NEED(!eventfd_write(heirs[i]->as.io.fd, 1));
    expect_event(heirs[i]);
    stop(heirs[i]);
  }
  provoke(bell);
  expect_event(bell);
}
