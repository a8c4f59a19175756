/* A plain C program that loads the library, uses it, unloads it and goes on living. */
#include <dlfcn.h>
#include <ev.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef EVLOOM
#error "this <ev.h> is not evloom's"
#endif

static void* library;
static int calls;

static void* find(const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol != NULL) return symbol;
  fprintf(stderr, "%s\n", dlerror());
  exit(1);
}

#define LOADED(name) ((__typeof__(&(name)))find(#name))

static void on_timer(struct ev_loop* loop, ev_timer* timer, int revents) {
  (void)loop, (void)timer;
  calls += revents == EV_TIMER;
}

int main(int argc, char** argv) {
  library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (library == NULL) {
    fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: loaded_by_dlopen LIBRARY");
    return 1;
  }
  find("evx_version");

  struct ev_loop* loop = LOADED(ev_default_loop)(0);
  ev_timer timer;
  ev_timer_init(&timer, on_timer, 0.001, 0);
  LOADED(ev_timer_start)(loop, &timer);
  LOADED(ev_run)(loop, 0);
  LOADED(ev_loop_destroy)(loop);
  dlclose(library);

  /* A fork handler or a SIGCHLD handler left behind would now be in unmapped memory. */
  const pid_t child = fork();
  if (child == 0) _exit(0);
  int status = -1;
  waitpid(child, &status, 0);
  printf("%d calls, child status %d\n", calls, status);
  return calls == 1 && status == 0 ? 0 : 1;
}
