#include "inspect/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

namespace evloom::inspect {

bool load_library() {
  if (dlopen("libev.so.4", RTLD_LAZY | RTLD_NOLOAD)) return false;
  Dl_info self{};
  dladdr(&libev, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const int folder_length = slash ? slash + 1 - self.dli_fname : 0;
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%.*slibev.so.4", folder_length, self.dli_fname);
  if (!dlopen(path, RTLD_LAZY | RTLD_LOCAL))
    complain("is not observed: it cannot load evloom's libev.so.4");
  return true;
}

void complain(const char* complaint) {
  dprintf(STDERR_FILENO, "evloom: pid %d %s\n", getpid(), complaint);
}

}  // namespace evloom::inspect
