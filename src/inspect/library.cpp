#include "inspect/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace evloom::inspect {
namespace {

template <class Function>
bool find(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(handle, name));
  return function != nullptr;
}

// The command preloads libev.so.4 to overrule a program's DT_RPATH. Its children must not get it.
void stop_preloading(const char* path) {
  const char* preload = std::getenv("LD_PRELOAD");
  const std::size_t length = std::strlen(path);
  if (preload && std::strncmp(preload, path, length) == 0 && preload[length] == ':')
    setenv("LD_PRELOAD", preload + length + 1, 1);
}

void* open_library() {
  Dl_info self{};
  dladdr(&libev, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const int folder_length = slash ? slash + 1 - self.dli_fname : 0;
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%.*slibev.so.4", folder_length, self.dli_fname);
  stop_preloading(path);

  // Once ours is loaded, its SONAME satisfies whatever the program loads later.
  void* loaded = dlopen("libev.so.4", RTLD_LAZY | RTLD_NOLOAD);
  return loaded ? loaded : dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

}  // namespace

bool library::load() {
  void* handle = open_library();
  if (!handle) {
    complain("is not observed: it cannot load evloom's libev.so.4");
    return false;
  }
  const bool complete =
      find(handle, "ev_async_send", async_send) && find(handle, "ev_async_start", async_start) &&
      find(handle, "ev_async_stop", async_stop) && find(handle, "ev_backend", backend) &&
      find(handle, "ev_now", now) && find(handle, "ev_ref", ref) &&
      find(handle, "ev_timer_remaining", timer_remaining) && find(handle, "ev_unref", unref) &&
      find(handle, "evx_read_counters", read_counters) &&
      find(handle, "evx_set_clock", set_clock) &&
      find(handle, "evx_set_creation_hooks", set_creation_hooks) &&
      find(handle, "evx_set_observer", set_observer) && find(handle, "evx_shuffle", shuffle) &&
      find(handle, "evx_walk", walk);
  if (!complete)
    complain(
        "is not observed: its own RPATH or LD_LIBRARY_PATH made the loader choose another "
        "libev.so.4");
  return complete;
}

void complain(const char* complaint) {
  dprintf(STDERR_FILENO, "evloom: pid %d %s\n", getpid(), complaint);
}

}  // namespace evloom::inspect
