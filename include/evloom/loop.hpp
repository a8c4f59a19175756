#pragma once

#include <ev.h>

#include "evloom/scope.hpp"
#include "evloom/time.hpp"

namespace evloom {
namespace detail {
struct loop_parts;
}
namespace lowlevel {
class resolver;
}

// How tasks read and write sockets and files.
enum class engine {
  // What EVLOOM_ENGINE names, or else the library's choice. An adopted loop uses readiness.
  automatic,
  // Waits in the loop's backend and then makes the call. Files go to the pool.
  readiness,
  // Hands the calls on stream sockets to a ring. Becomes readiness if the ring is refused.
  io_uring,
};

struct loop_options {
  evloom::engine engine = evloom::engine::automatic;
  // For ev_loop_new.
  unsigned flags = 0;
  // The most threads that in_thread and files use at once. They are started on demand.
  std::size_t pool_threads = 16;
  // Looks up host names in place of getaddrinfo. It must outlive the loop.
  const lowlevel::resolver* resolver = nullptr;
};

// An event loop and its tasks. It belongs to the thread that made it.
class EVLOOM_API loop {
 public:
  // Throws std::system_error if the system refuses.
  explicit loop(const loop_options& options = {});
  // Adopts a libev loop, which stays the caller's and must outlive this object. ev_run then runs
  // tasks too, and an exception that nothing catches leaves through ev_run.
  explicit loop(struct ev_loop* adopted, const loop_options& options = {});
  loop(const loop&) = delete;
  loop& operator=(const loop&) = delete;
  // Cancels the spawned tasks and runs until they have ended. Watchers may outlive their loop.
  ~loop();

  // The loop that is running on this thread, or else its newest. Throws std::logic_error if none.
  static loop& current();

  // Runs until stop is called or no watcher and no task is left. Throws what a callback or a
  // spawned task throws, and `deadlock`.
  void run();

  // Runs until `operation` ends, and returns its result. If stop or an exception comes first, the
  // operation is cancelled; after stop, run throws std::errc::operation_canceled.
  template <awaitable Operation>
  typename Operation::value_type run(Operation operation) {
    run_to_end(operation);
    return operation.take_result();
  }

  // Makes run return after the callbacks of this iteration.
  void stop() noexcept;

  // As scope::spawn, with the loop as the parent. For starting tasks from callbacks.
  template <class Function, class... Arguments>
  void spawn(Function&& function, Arguments&&... arguments) {
    add(detail::make_child(std::forward<Function>(function),
                           std::forward<Arguments>(arguments)...));
  }

  loop_clock::time_point now() const noexcept;
  // The system's wall clock, or that of a test_loop or of a simulated host.
  std::chrono::system_clock::time_point wall_now() const noexcept;
  // Whether this is the loop of a host in evloom::sim.
  bool is_simulated() const noexcept;
  // Never `automatic`.
  evloom::engine engine() const noexcept;
  // The tree of tasks, with where each is and what it waits for. The text is for people.
  std::string dump_tasks() const;
  struct dump_options {
    // Tasks that are at the same line under like parents share a line, with their count.
    bool fold = false;
  };
  std::string dump_tasks(const dump_options& options) const;
  struct ev_loop* native() const noexcept;

 private:
  friend detail::loop_parts;
  loop(std::in_place_t, detail::loop_parts& parts) noexcept : parts_(&parts) {}
  void run_to_end(detail::operation& operation);
  void add(detail::scope_child* child) noexcept;

  detail::loop_parts* parts_;
};

// A loop on virtual time, for unit tests. Its clock starts at 0, and jumps to the next timer
// whenever nothing is ready. Where a real loop would hang, run throws `deadlock`.
//
// Time stands still while other threads work for the loop. While descriptors, signals, children or
// other threads could wake it, it waits for `patience` of real time before each jump, and for that
// or a second, whichever is longer, before it declares a deadlock. If it stays busy for 100,000
// iterations, its clock begins to move by itself, ever faster.
class EVLOOM_API test_loop : public loop {
 public:
  explicit test_loop(duration patience = std::chrono::milliseconds(1));
};

// Runs an operation on a loop of its own.
template <awaitable Operation>
typename Operation::value_type run(Operation operation) {
  loop own;
  return own.run(std::move(operation));
}

}  // namespace evloom
