// What every awaitable is underneath: a node in its loop's tree of work.
//
//   fresh --> (queued) --> running --> done | failed | cancelled
//
// An operation ends in one of two ways: on_start or on_child_end returns the outcome, or it calls
// end_as, which queues the news for its parent. User code therefore runs only from the loop's
// queue, never inside cancel, set or send.
//
// Cancelling raises `pressure` throughout a subtree and calls on_cancel. The operation confirms by
// ending, with `done` if it was too late to stop. Until it has ended, its memory stays.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <type_traits>

#include "evloom/detail/export.hpp"

namespace evloom::detail {

class executor;
class link;
class promise_base;

enum class phase : std::uint8_t { fresh, queued, running, done, failed, cancelled };

// `forced` passes through shields. It is for a deadlock, where waiting longer cannot help.
enum class cancellation : std::uint8_t { none, requested, forced };

// What the task dump and the evloom command may learn of an operation, beyond its label.
struct operation_facts {
  const promise_base* coroutine = nullptr;
  // The operation has this block from allocate_frame to itself.
  const void* block = nullptr;
  // The records of the semaphore's permits that it waits for.
  const link* permits = nullptr;
  // EV_IO, EV_TIMER and so on, if it waits for what such a watcher would.
  int watcher_type = 0;
  int descriptor = -1;
  int events = 0;
};

class EVLOOM_API operation {
 public:
  operation() noexcept = default;
  // Only an operation that has not started is ever moved.
  operation(operation&& other) noexcept : always_starts(other.always_starts) {}
  operation& operator=(operation&&) = delete;

  // Returns `running` or the outcome.
  virtual phase on_start() noexcept = 0;
  // Returns whether the request goes on to the children.
  virtual bool on_cancel() noexcept { return true; }
  // Returns `running` or the outcome.
  virtual phase on_child_end(operation&) noexcept { return phase::running; }
  // The first child if `previous` is null. Null after the last.
  virtual operation* next_child(operation* /*previous*/) noexcept { return nullptr; }
  // Runs on the loop's thread after another has posted the operation to the mailbox.
  virtual void on_return() noexcept {}
  // One line of the task dump, or nothing for a node that users do not know of.
  virtual std::string label() const = 0;
  // Only while it is running.
  virtual void add_facts(operation_facts&) const noexcept {}

  bool live() const noexcept { return state == phase::queued || state == phase::running; }
  bool cancelling() const noexcept { return pressure != cancellation::none; }

  // Returns `running`, or the child's outcome, in which case on_child_end is not called.
  phase launch(operation& child, cancellation inherited) noexcept;
  void request_cancel(cancellation level = cancellation::requested) noexcept;
  void end_as(phase outcome) noexcept;

  union {
    executor* runs_on = nullptr;
    [[deprecated("see evloom::lowlevel::operation")]] executor* host;
  };
  operation* parent = nullptr;
  // For whichever queue holds the operation: the loop's, the mailbox or a descriptor's.
  operation* next = nullptr;
  phase state = phase::fresh;
  cancellation pressure = cancellation::none;
  union {
    // Even if its parent is being cancelled.
    bool always_starts = false;
    [[deprecated("use evloom::shield")]] bool shielded;
  };

 protected:
  ~operation() = default;
};

// For templates, where a member of the user's own operation may hide `state`.
inline bool is_done(const operation& ended) noexcept { return ended.state == phase::done; }

// Only these end as `failed`.
class EVLOOM_API fallible : public operation {
 public:
  // Keeps both, in a failure_group, if there is a failure already.
  void add_failure(std::exception_ptr another) noexcept;
  void inherit_failure(operation& child) noexcept;
  void rethrow_failure() const {
    if (failure) std::rethrow_exception(failure);
  }

  std::exception_ptr failure;

 protected:
  fallible() noexcept = default;
  fallible(fallible&&) noexcept = default;
  ~fallible() = default;
};

// Per-thread free lists, for coroutine frames and spawned tasks. A block suits the alignment of
// any type of that size.
EVLOOM_API void* allocate_frame(std::size_t size);
EVLOOM_API void free_frame(void* frame, std::size_t size) noexcept;

}  // namespace evloom::detail

namespace evloom {

// What a task can co_await: a task, what one of the library's waiting functions returns, or a
// lowlevel::operation.
template <class Operation>
concept awaitable = std::derived_from<Operation, detail::operation> &&
    requires(Operation& operation) {
  { operation.take_result() } -> std::same_as<typename Operation::value_type>;
};

// An awaitable whose co_await gives a T.
template <class Operation, class T>
concept awaitable_of = awaitable<Operation> && std::same_as<typename Operation::value_type, T>;

// Stands for void in the tuples that any_of and all_of give.
struct nothing {};

namespace detail {

template <class T>
using non_void = std::conditional_t<std::is_void_v<T>, nothing, T>;

template <class Operation>
using stored_value = non_void<typename Operation::value_type>;

template <class Operation>
stored_value<Operation> take_stored(Operation& operation) {
  if constexpr (std::is_void_v<typename Operation::value_type>) {
    operation.take_result();
    return {};
  } else {
    return operation.take_result();
  }
}

}  // namespace detail
}  // namespace evloom
