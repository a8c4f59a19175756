// Makes one chosen allocation or system call fail. Calls are caught by seccomp, and not by name, so
// that those of libc, libstdc++ and liburing count too.
#pragma once

#include <cstddef>
#include <string>

namespace evloom::saboteur {

enum class target { allocation, system_call };

struct plan {
  target kind;
  // This many succeed, and then this many fail.
  long successes;
  long failures;
  // Chooses among the errno values that the call could meet.
  std::size_t variant;
};

// Once, before the threads whose calls may fail are started. Skips the test if it cannot be done.
void intercept_system_calls();
void intercept_the_cores_allocations();

void arm(const plan& attempt);
void disarm();

bool has_struck();
// Whether `error` is an errno value that was injected since `arm`.
bool injected(int error);
bool has_struck_a_close();
std::string last_strike();
long live_blocks();

// While one lives nothing fails, so that the test can prepare and check.
class truce {
 public:
  truce() noexcept;
  truce(const truce&) = delete;
  truce& operator=(const truce&) = delete;
  ~truce();
};

}  // namespace evloom::saboteur
