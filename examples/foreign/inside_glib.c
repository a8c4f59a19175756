/* An evloom loop inside a GLib main loop, as in a GTK program.
 *
 * usage: inside_glib
 *
 * evloom's watchers copy standard input to standard output, remark on a quarter second of
 * silence, and handle SIGTERM. GLib does all the waiting, and runs a timeout of its own. */
#include <errno.h>
#include <evx.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

/* ---- The bridge: a GSource that runs an evloom loop ---- */

typedef struct {
  GSource source;
  struct ev_loop* loop;
  int fd;
  gpointer fd_tag;
} loop_source;

static gboolean prepare_source(GSource* source, gint* timeout_ms) {
  loop_source* self = (loop_source*)source;
  const ev_tstamp timeout = evx_next_timeout(self->loop);
  const int fd = evx_backend_fd(self->loop);
  if (fd != self->fd) {
    if (self->fd_tag) g_source_remove_unix_fd(source, self->fd_tag);
    self->fd_tag = fd < 0 ? NULL : g_source_add_unix_fd(source, fd, G_IO_IN);
    self->fd = fd;
  }
  /* Waking early is harmless, so a day will do for any longer wait. */
  *timeout_ms = timeout < 0 ? -1 : (gint)(MIN(timeout, 86400.) * 1e3 + 0.999);
  return timeout == 0;
}

/* GLib itself dispatches a source whose descriptor is ready. */
static gboolean check_source(GSource* source) {
  return evx_next_timeout(((loop_source*)source)->loop) == 0;
}

static gboolean dispatch_source(GSource* source, GSourceFunc callback, gpointer data) {
  (void)callback, (void)data;
  ev_run(((loop_source*)source)->loop, EVRUN_NOWAIT);
  return G_SOURCE_CONTINUE;
}

static GSource* loop_source_new(struct ev_loop* loop) {
  static GSourceFuncs functions = {
      .prepare = prepare_source, .check = check_source, .dispatch = dispatch_source};
  loop_source* self = (loop_source*)g_source_new(&functions, sizeof *self);
  self->loop = loop;
  self->fd = -1;
  return &self->source;
}

/* ---- The program ---- */

static GMainLoop* main_loop;
static ev_timer silence;
static int exit_status;

static void on_input(struct ev_loop* loop, ev_io* input, int revents) {
  char text[4096];
  const ssize_t length = revents & EV_ERROR ? -1 : read(input->fd, text, sizeof text);
  if (length > 0) {
    fwrite(text, 1, length, stdout);
    ev_timer_again(loop, &silence);
    return;
  }
  if (length < 0) {
    if (revents & EV_ERROR) errno = evx_last_errno(loop);
    if (errno == EAGAIN || errno == EINTR) return;
    perror("standard input");
    exit_status = 1;
  }
  g_main_loop_quit(main_loop);
}

static void on_silence(struct ev_loop* loop, ev_timer* timer, int revents) {
  (void)revents;
  puts("evloom: silence");
  ev_timer_stop(loop, timer);
}

static void on_sigterm(struct ev_loop* loop, ev_signal* signal, int revents) {
  (void)loop, (void)signal, (void)revents;
  puts("evloom: SIGTERM");
  g_main_loop_quit(main_loop);
}

static gboolean on_glib_timeout(gpointer data) {
  (void)data;
  puts("GLib: timeout");
  return G_SOURCE_REMOVE;
}

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  /* The default loop would take SIGCHLD away from GLib. */
  struct ev_loop* loop = ev_loop_new(EVFLAG_AUTO);
  if (!loop || evx_backend_fd(loop) < 0) {
    fputs("no backend with a descriptor is available\n", stderr);
    ev_loop_destroy(loop);
    return 1;
  }

  ev_io input;
  ev_io_init(&input, on_input, STDIN_FILENO, EV_READ);
  ev_io_start(loop, &input);
  ev_timer_init(&silence, on_silence, 0., 0.25);
  ev_timer_again(loop, &silence);
  ev_signal sigterm;
  ev_signal_init(&sigterm, on_sigterm, SIGTERM);
  ev_signal_start(loop, &sigterm);

  GSource* source = loop_source_new(loop);
  g_source_attach(source, NULL);
  g_timeout_add(50, on_glib_timeout, NULL);
  main_loop = g_main_loop_new(NULL, FALSE);
  g_main_loop_run(main_loop);

  g_main_loop_unref(main_loop);
  g_source_destroy(source);
  g_source_unref(source);
  ev_signal_stop(loop, &sigterm);
  ev_loop_destroy(loop);
  return exit_status;
}
