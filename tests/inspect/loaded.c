/* The parts from which test_loader.py builds programs that find libev in various ways. The one that
 * succeeds prints the backend of a loop that asked for poll. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ev.h>
#include <evx.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int use_loop(void);

#ifdef USES_LOOP
static struct ev_loop* made;

static void make_loop(void) { made = ev_loop_new(EVBACKEND_POLL | EVFLAG_NOENV); }

#ifdef PREINIT
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = make_loop;
#endif

#ifdef CONSTRUCTOR
__attribute__((constructor)) static void prepare(void) {
  dprintf(STDOUT_FILENO, "constructed\n");
  make_loop();
}
#endif

static void slow(int revents, void* argument) { usleep(20000); }

int use_loop(void) {
#ifdef OWN_HOOKS
  evx_set_creation_hooks(NULL, NULL);
#endif
  if (!made) make_loop();
  ev_once(made, -1, 0, 0, slow, NULL);
  ev_run(made, 0);
  return dprintf(STDOUT_FILENO, "backend %u\n", ev_backend(made)) < 0;
}
#endif

#ifdef OPENS
/* Opens the library in $OPEN, which is libev or has use_loop, in the way that $HOW names. */
static int open_and_use(void) {
  const char* how = getenv("HOW");
  const int flags = RTLD_NOW | (strcmp(how, "deepbind") == 0 ? RTLD_DEEPBIND : 0);
  void* library = strcmp(how, "dlmopen") == 0 ? dlmopen(LM_ID_NEWLM, getenv("OPEN"), flags)
                                              : dlopen(getenv("OPEN"), flags);
  if (!library) return puts(dlerror());
  __typeof__(use_loop)* use = dlsym(library, "use_loop");
  if (use) return use();
  __typeof__(ev_loop_new)* create = dlsym(library, "ev_loop_new");
  __typeof__(ev_backend)* backend = dlsym(library, "ev_backend");
  return printf("backend %u\n", backend(create(EVBACKEND_POLL | EVFLAG_NOENV))) < 0;
}

#ifdef CONSTRUCTOR
static int result;
__attribute__((constructor)) static void prepare(void) { result = open_and_use(); }
int use_loop(void) { return result; }
#else
int use_loop(void) {
  pthread_key_t keys[4];
  for (int i = 0; i < 4; ++i) pthread_key_create(&keys[i], NULL);
  int failed = open_and_use();
  for (int i = 0; i < 4; ++i) failed |= pthread_getspecific(keys[i]) != NULL;
  return failed;
}
#endif
#endif

#ifdef EVENT
int event_add(void) { return 0; }
#endif

#ifdef MAIN
int main(int count, char** arguments) {
  if (count == 1) return use_loop();
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  Dl_info event = {"", NULL, NULL, NULL};
  dladdr(dlsym(RTLD_DEFAULT, "event_add"), &event);
  printf("%s\n%s\n%s\n", name, getenv("LD_PRELOAD"), event.dli_fname);
  for (int i = 1; i < count; ++i) printf("<%s>", arguments[i]);
  return getenv("LIBEV_FLAGS") != NULL;
}
#endif
