/* Preloaded into a client: writes the backend of each loop that runs to the file $BACKEND_RECORD.
 *
 * The file is mapped at start-up, because servers later change root, drop privileges and close
 * descriptors. The probe does not link libev, so a client that loads it with dlopen still does. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Indexed by bit number in EVBACKEND_*. Each name has a fixed place, so writers need no lock. */
static const char backend_names[][16] = {"select",  "poll", "epoll",    "kqueue",
                                         "devpoll", "port", "linuxaio", "io_uring"};
static char (*record)[16];

__attribute__((constructor)) static void map_record(void) {
  const char* path = getenv("BACKEND_RECORD");
  if (!path) return;
  int fd = open(path, O_RDWR);
  if (fd < 0 || ftruncate(fd, sizeof backend_names) != 0 ||
      (record = mmap(NULL, sizeof backend_names, PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
    perror(path);
    _exit(1);
  }
  close(fd);
}

static void* libev_function(const char* name) {
  void* library = dlopen("libev.so.4", RTLD_NOW | RTLD_NOLOAD);
  void* function = dlsym(library, name);
  dlclose(library);
  return function;
}

static void record_backend(void* loop) {
  unsigned (*backend_of)(void*) = libev_function("ev_backend");
  int bit = __builtin_ctz(backend_of(loop));
  if (record) memcpy(record[bit], backend_names[bit], sizeof backend_names[bit]);
}

static int record_and_run(const char* name, void* loop, int flags) {
  int (*run)(void*, int) = libev_function(name);
  record_backend(loop);
  return run(loop, flags);
}

int ev_run(void* loop, int flags) { return record_and_run("ev_run", loop, flags); }

/* In the libevent layer, a base is a loop. */
int event_base_loop(void* base, int flags) {
  return record_and_run("event_base_loop", base, flags);
}

/* The first event_init makes the default loop the current base. */
int event_loop(int flags) {
  void* (*default_loop)(unsigned) = libev_function("ev_default_loop");
  int (*run)(int) = libev_function("event_loop");
  record_backend(default_loop(0));
  return run(flags);
}
