// Prints the minutes that have passed by three clocks, after a sleep and after a time limit.
#include <chrono>
#include <cstdio>
#include <evloom/loop.hpp>
#include <evloom/task.hpp>
#include <evloom/time.hpp>

namespace {

using namespace std::chrono;

evloom::task<> pass_two_hours() {
  const auto loop_start = evloom::loop_clock::now();
  const auto steady_start = steady_clock::now();
  const auto wall_start = system_clock::now();
  const auto print = [&] {
    const auto count = [](auto passed) { return static_cast<int>(round<minutes>(passed).count()); };
    std::printf("%d %d %d\n", count(evloom::loop_clock::now() - loop_start),
                count(steady_clock::now() - steady_start), count(system_clock::now() - wall_start));
  };
  co_await evloom::sleep_for(1h);
  print();
  if (!co_await evloom::with_timeout(1h, evloom::sleep_for(5h))) print();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the test then fails, as it should.
int main() { evloom::run(pass_two_hours()); }
