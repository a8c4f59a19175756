/* ev_verify must notice a watcher that the program has damaged, and say what is broken. */
#include "kit/probe.h"

static void expect_caught(int type, int copies, void (*damage)(probe*)) {
  note("%s among %d", type_name(type), copies);
  const channel output = make_pipe();
  const pid_t child = fork_child();
  if (child == 0) {
    probe* model = new_specimen(new_loop(0), type);
    static probe watchers[12];
    for (int i = 0; i < copies; i++) watchers[i] = *model, start(&watchers[i]);
    ev_verify(model->loop);
    damage(&watchers[copies / 2]);
    NEED(dup2(output.writer, STDERR_FILENO) == STDERR_FILENO);
    /* Unlike dying, exiting saves the coverage counts. */
    signal(SIGABRT, exit); /* NOLINT(bugprone-signal-handler) */
    ev_verify(model->loop);
    _exit(0);
  }
  int status = 0;
  char text[256] = {0};
  NEED(waitpid(child, &status, 0) == child);
  CHECK_EQ(status, W_EXITCODE(SIGABRT, 0));
  CHECK(read(output.reader, text, sizeof text - 1) > 0 && strstr(text, "ev_verify"));
  close(output.reader);
  close(output.writer);
}

static void expect_caught_in(int types, void (*damage)(probe*)) {
  enter_scratch("");
  for (int i = 0; i < type_count; i++) {
    if (!(all_types[i] & types)) continue;
    expect_caught(all_types[i], 1, damage);
    expect_caught(all_types[i], 12, damage);
  }
}

#define DAMAGE(name, types, ...)                      \
  static void do_##name(probe* self) { __VA_ARGS__; } \
  FAULT(verify, name, once) { expect_caught_in(types, do_##name); }

enum { any_type = -1 };

DAMAGE(initialised_again_while_active, any_type, ev_init(&self->as.w, self->as.w.cb))
DAMAGE(memory_reused_while_active, any_type, memset(&self->as, 0, sizeof self->as))
DAMAGE(place_overwritten, any_type, self->as.w.active += 3)
DAMAGE(priority_out_of_range, any_type, ev_set_priority(&self->as.w, 9))
DAMAGE(pending_but_not_queued, any_type, self->as.w.pending = 8)
DAMAGE(queued_but_not_pending, any_type, ev_feed_event(self->loop, self, EV_CUSTOM),
       self->as.w.pending = 0)
DAMAGE(descriptor_changed, EV_IO, self->as.io.fd++)
DAMAGE(stray_bits_added, EV_IO, self->as.io.events |= EV_TIMER)
DAMAGE(chain_made_a_circle, EV_IO, self->as.wl.next = &self->as.wl, self->as.w.active = 1)
DAMAGE(deadline_changed, EV_TIMER | EV_PERIODIC, self->as.timer.at = 1.)
DAMAGE(signal_changed, EV_SIGNAL, self->as.signal.signum++)
DAMAGE(pid_changed, EV_CHILD, self->as.child.pid++)
DAMAGE(inner_timer_lost, EV_STAT, self->as.stat.timer.active = 0)
DAMAGE(inner_loop_changed, EV_EMBED, self->as.embed.other = self->loop)
