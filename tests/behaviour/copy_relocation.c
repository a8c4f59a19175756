/* Built without PIE, so that ev_default_loop_ptr is copied into the program, as in most compiled
 * clients. The library must then use that copy. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <evx.h>
#include <stdio.h>

static int fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

static int in_program;

int main(void) {
  Dl_info variable, program;
  dladdr((const void*)&ev_default_loop_ptr, &variable);
  dladdr(&in_program, &program);
  if (variable.dli_fbase != program.dli_fbase) return fail("the linker made no copy");

  struct ev_loop* loop = ev_default_loop(0);
  if (loop == NULL || EV_DEFAULT_UC != loop) return fail("creation did not set the copy");
  ev_loop_destroy(loop);
  if (EV_DEFAULT_UC != NULL) return fail("destruction did not clear the copy");
  printf("evloom %s\n", evx_version());
  return 0;
}
