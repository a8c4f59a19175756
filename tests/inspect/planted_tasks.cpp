// Coroutine programs with planted faults, for test_tasks.py. A comment that ends a line marks it.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <evloom/compose.hpp>
#include <evloom/loop.hpp>
#include <evloom/net.hpp>
#include <evloom/sync.hpp>
#include <evloom/threads.hpp>
#include <evloom/watchers.hpp>

namespace {

using namespace evloom;
using namespace std::chrono_literals;

void announce(const std::string& text = "ready") {
  std::puts(text.c_str());
  std::fflush(stdout);
}

task<> blocks(useconds_t microseconds) {  // blocks
  usleep(microseconds);
  co_return;
}

task<> serve(connection peer) {  // serve
  std::array<char, 1> command{};
  while (const result<std::size_t> count = co_await peer.read_some(command)) {  // serve reads
    if (command[0] == 's') usleep(300'000);
    (void)co_await peer.write_all("!");
  }
}

task<> accept_clients(scope& clients) {
  listener door = (co_await listen("127.0.0.1:0")).value();
  announce(std::to_string(door.local_address().value().port()));
  for (;;) clients.spawn(serve, (co_await door.accept()).value());
}

task<> sleeps(std::string name) {
  co_await this_task::set_name(name);
  co_await sleep_for(1h);  // sleeps
}

task<> inherits_permit(semaphore::permit /*held*/) {
  co_await this_task::set_name("heir");
  co_await sleep_for(1h);  // heir sleeps
}

task<> keeps_permit(semaphore& gate) {
  const std::optional<semaphore::permit> held = gate.try_acquire();
  co_await sleep_for(1h);  // keeper sleeps
}

task<> wants_permit(semaphore& gate) {
  const semaphore::permit held = co_await gate.acquire();  // wants
}

task<> hang(scope& tasks, semaphore& gate, std::unique_ptr<semaphore::permit>& stray) {
  semaphore::permit first = co_await gate.acquire();
  tasks.spawn(inherits_permit, std::move(first));
  semaphore::permit second = co_await gate.acquire();  // stray taken
  stray = std::make_unique<semaphore::permit>(std::move(second));
  semaphore::permit third = co_await gate.acquire();
  tasks.spawn([captured = std::move(third)]() -> task<> {
    co_await sleep_for(1h);  // captor sleeps
  });
  semaphore::permit returned = co_await gate.acquire();
  returned.release();
  tasks.spawn(keeps_permit, std::ref(gate));
  for (int i = 0; i < 20; ++i) tasks.spawn(wants_permit, std::ref(gate));
  co_await yield();
  announce();
}

task<> sleepers(scope& tasks, std::size_t count, std::string name) {
  for (std::size_t i = 0; i < count; ++i) tasks.spawn(sleeps, name);
  co_await sleep_for(1ms);
  announce();
}

task<> gets_stuck(std::string name) {  // gets_stuck
  co_await this_task::set_name(name);
  co_await yield();  // stuck resumes
  announce();
  pause();
}

task<> nibbles() {
  for (int i = 0; i < 200; ++i) co_await blocks(2'000);
}

struct slow_to_destroy {
  ~slow_to_destroy() { usleep(300'000); }
};

task<> slow_to_cancel() {
  const slow_to_destroy local;
  co_await sleep_for(1h);
}

task<> descend(int levels) {
  if (levels > 0) co_return co_await descend(levels - 1);
  co_await blocks(300'000);
}

task<> stalls() {
  co_await this_task::set_name("ancestor");
  co_await descend(30);
  (void)co_await with_timeout(1ms, slow_to_cancel());
}

task<> forks() {
  co_await yield();
  const pid_t child = fork();
  if (child != 0) {
    waitpid(child, nullptr, 0);
    co_return;
  }
  co_await blocks(300'000);
  _exit(0);
}

}  // namespace

int main(int count, char** words) try {
  const std::string_view scenario = count > 1 ? words[1] : "";
  const std::string argument = count > 2 ? words[2] : "";
  loop own;
  semaphore gate(4);
  std::unique_ptr<semaphore::permit> stray;
  const timer_watcher own_timer(own, 2h, [] {});
  if (scenario == "serve") {
    if (argument == "io_uring" && own.engine() != engine::io_uring) return 77;
    own.run(with_scope(accept_clients));
  }
  if (scenario == "hang") own.run(with_scope(hang, std::ref(gate), std::ref(stray)));
  if (scenario == "named") own.run(with_scope(sleepers, 1, argument));
  if (scenario == "crowd") own.run(with_scope(sleepers, std::stoul(argument), ""));
  if (scenario == "threads") {
    own.run(on_threads(2, [](std::size_t index) { return sleeps("on " + std::to_string(index)); }));
  }
  if (scenario == "stuck") own.run(gets_stuck(argument));
  if (scenario == "nibbles") own.run(nibbles());
  if (scenario == "stalls") own.run(stalls());
  if (scenario == "forks") own.run(forks());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
