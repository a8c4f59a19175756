// Runs the cases on libev itself, which shows that they expect what libev does.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdio>

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  std::signal(SIGPIPE, SIG_IGN);
  if (dlsym(RTLD_DEFAULT, "evx_version") == nullptr) return RUN_ALL_TESTS();
  std::fputs("the reference library is evloom, not libev\n", stderr);
  return 1;
}
