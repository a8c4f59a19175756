/* A program without libev. It fails if libev's event_* names have been forced on it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int main(void) {
#ifdef STATIC_EXECUTABLE
  return 7;
#else
  return dlsym(RTLD_DEFAULT, "event_add") == NULL ? 7 : 1;
#endif
}
