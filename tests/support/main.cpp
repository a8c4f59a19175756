// Runs the tests once it has proved that they are on this build of evloom: Debian's libev has the
// same file names, and is usually installed.
#include <dlfcn.h>
#include <evx.h>

#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "support/support.hpp"

namespace {

constexpr int skipped = 77;

// Empty in a fully static program, where linking was the proof.
template <class Function>
std::string file_that_holds(Function* function) {
  Dl_info info{};
  char path[PATH_MAX];
  if (dladdr(reinterpret_cast<void*>(function), &info) == 0) return "";
  return realpath(info.dli_fname, path) != nullptr ? path : info.dli_fname;
}

void require_our_library() {
  const std::string file = file_that_holds(ev_run);
  const bool in_program = file == file_that_holds(require_our_library);
  if (file != file_that_holds(evx_version) || !(in_program || file.starts_with(EVLOOM_BUILD_DIR)))
    throw std::runtime_error("ev_run comes from " + file + ", not from this build");
  std::printf("evloom %s in %s\n", evx_version(), file.c_str());
}

bool backend_is_available() {
  const unsigned wanted = evloom::test::backend();
  if (wanted == 0) return true;
  struct ev_loop* loop = ev_loop_new(wanted | EVFLAG_NOENV);
  const bool available = loop != nullptr && ev_backend(loop) == wanted;
  ev_loop_destroy(loop);
  return available;
}

// The mask and ignored signals are inherited from whoever starts the tests. A stray SIGPIPE must
// end them, as it would end a user's program.
void reset_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
}

}  // namespace

int main(int argc, char** argv) try {
  ::testing::InitGoogleTest(&argc, argv);
  reset_signals();
  require_our_library();
  if (backend_is_available()) return RUN_ALL_TESTS();
  std::puts("the backend that EVLOOM_TEST_BACKEND names is not available");
  return skipped;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
