// A coroutine that blocks its loop until stdin has a byte. See blocking.c for the marks.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <evloom/loop.hpp>
#include <evloom/task.hpp>
#include <evloom/time.hpp>

namespace {

struct settings {
  [[gnu::noinline]] bool load() const {
    char byte = 0;
    return read(STDIN_FILENO, &byte, 1) == 1;  // mark: load
  }
};

evloom::task<bool> handle_request(int id) {
  co_await evloom::sleep_for(std::chrono::milliseconds(id));
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  const bool loaded = settings().load();  // mark: handle_request
  co_return loaded;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the test then fails, as it should.
int main() { return evloom::run(handle_request(1)) ? 0 : 1; }
