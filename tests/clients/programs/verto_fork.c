#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <verto.h>

static int fds[2], ticks, bytes, idles, signals;

static void on_tick(verto_ctx* c, verto_ev* e) {
  (void)c;
  if (write(fds[1], "x", 1) != 1 || ++ticks == 20) verto_del(e);
}
static void on_idle(verto_ctx* c, verto_ev* e) {
  (void)c;
  if (++idles == 100) verto_del(e);
}
static void on_read(verto_ctx* c, verto_ev* e) {
  (void)c, (void)e;
  char b;
  if (read(fds[0], &b, 1) == 1 && ++bytes == 20) raise(SIGUSR1);
}
static void on_signal(verto_ctx* c, verto_ev* e) {
  (void)e;
  signals++;
  verto_break(c);
}
static void on_child(verto_ctx* c, verto_ev* e) {
  printf("status=%d ", WEXITSTATUS(verto_get_proc_status(e)));
  verto_break(c);
}

static void round_trip(verto_ctx* c) {
  ticks = bytes = idles = signals = 0;
  verto_add_timeout(c, VERTO_EV_FLAG_PERSIST, on_tick, 10);
  verto_add_idle(c, VERTO_EV_FLAG_PERSIST, on_idle);
  verto_run(c);
  printf("%d/%d/%d/%d ", ticks, bytes, idles, signals);
  fflush(stdout);
}

int main(void) {
  verto_ctx* c = verto_default("libev", VERTO_EV_TYPE_CHILD);
  if (!c || pipe(fds)) return 1;
  int keep = VERTO_EV_FLAG_PERSIST | VERTO_EV_FLAG_REINITIABLE;
  verto_ev* reader = verto_add_io(c, keep | VERTO_EV_FLAG_IO_READ, on_read, fds[0]);
  verto_add_signal(c, keep, on_signal, SIGUSR1);
  round_trip(c);

  /* The child reuses the loop, then drops a watcher: the parent's copy must survive. */
  pid_t pid = fork();
  if (!pid) {
    char b;
    verto_reinitialize(c);
    round_trip(c);
    verto_del(reader);
    verto_add_timeout(c, 0, on_tick, 1);
    verto_add_timeout(c, 0, on_signal, 50);
    verto_run(c);
    return read(fds[0], &b, 1) == 1 ? 42 : 1;
  }
  int status;
  waitpid(pid, &status, 0);
  printf("status=%d ", WEXITSTATUS(status));
  round_trip(c);

  if (!(pid = fork())) _exit(7);
  verto_add_child(c, 0, on_child, pid);
  verto_run(c);
  verto_free(c);
  verto_cleanup(); /* dlclose */
}
