// Lets a test of libevloom run on the real world or, with EVLOOM_TEST_WORLD=simulated, on a
// simulated host. There it must use that host, or be listed in real_only.hpp.
#pragma once

#include <evloom/loop.hpp>
#include <evloom/task.hpp>
#include <optional>

#include "support/support.hpp"

namespace evloom::test {

bool is_simulated();

// The host lasts until the test ends, so sockets and files can pass from one call to the next.
// Throws what `body` throws.
void run_on_host(const std::function<task<>()>& body);

// As own.run, which the simulated host replaces.
template <awaitable Operation>
typename Operation::value_type step(loop& own, Operation operation) {
  using value = typename Operation::value_type;
  if (!is_simulated()) return own.run(std::move(operation));
  if constexpr (std::is_void_v<value>) {
    run_on_host([&]() -> task<> { co_await std::move(operation); });
  } else {
    std::optional<value> outcome;
    run_on_host([&]() -> task<> { outcome.emplace(co_await std::move(operation)); });
    return std::move(*outcome);
  }
}

// As evloom::run.
template <awaitable Operation>
typename Operation::value_type step(Operation operation) {
  loop own;
  return step(own, std::move(operation));
}

// A scratch_folder, or the root of the simulated host's disk.
class either_folder {
 public:
  either_folder() {
    if (!is_simulated()) real_.emplace();
  }

  std::string path() const { return real_ ? real_->path() : "/."; }
  std::string operator/(const std::string& name) const { return path() + '/' + name; }

 private:
  std::optional<scratch_folder> real_;
};

// These go past the operations that are being tested, on either world.
void add_to_file(const std::string& path, const std::string& text);
std::string text_at(const std::string& path);
void raise_signal(int number);

}  // namespace evloom::test
