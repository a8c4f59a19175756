// What becomes of every start: the watcher is admitted and later retired, or it fails. The ledger
// alone counts the references that keep ev_run going, and knows the last error.
#pragma once

#include "core/kernel/hidden.hpp"
#include "core/kernel/outer_loops.hpp"
#include "core/kernel/pending_queue.hpp"
#include "core/kernel/run_state.hpp"

namespace evloom::core {

// The callback of a request that has no watcher, as ev_once's.
using request_callback = void (*)(int revents, void* arg);

class ledger {
 public:
  ledger(struct ev_loop* handle, pending_queue& pending, const run_state& run,
         const outer_loops& outer)
      : handle_(handle), pending_(pending), run_(run), outer_(outer) {}

  // What every successful start does. The table that holds the watcher sets `active`.
  void admit(ev_watcher* watcher) {
    if (watcher->pending) [[unlikely]]
      pending_.withdraw_failure(watcher);
    if (!has_valid_priority(watcher)) [[unlikely]]
      watcher->priority = static_cast<int>(level_of(watcher)) + lowest_priority;
    ++references_;
  }

  // What follows when an admitted watcher leaves its table.
  void retire() { --references_; }

  // Reports an error, and queues EV_ERROR for the watcher, which is in no table.
  [[gnu::cold, gnu::noinline]] void fail(ev_watcher* watcher, kind type, cause failure, int errnum);
  // The same for a request that got no memory, and so has no watcher. It may call back at once.
  [[gnu::cold]] void fail_request(request_callback callback, void* arg);
  // Records and announces an error, and queues nothing.
  [[gnu::cold]] void report(ev_watcher* watcher, event_note note);

  // ev_ref and ev_unref. A watcher that is not to keep the loop running is exempted likewise.
  void ref() { ++references_; }
  void unref() { --references_; }
  int references() const { return references_; }

  // An event with EV_ERROR is about to reach its callback, which may ask for the last error.
  [[gnu::cold]] void note_error_delivery(ev_watcher* watcher, event_note note);
  void forget_deliveries() { delivered_error_ = false; }
  bool has_delivered_error() const { return delivered_error_; }

  const error_record& last_error() const { return last_error_; }
  uint64_t error_count() const { return error_count_; }
  // Why a hidden watcher last failed. The program hears nothing of that.
  int hidden_errno() const { return hidden_errno_; }

 private:
  // Carries one refused request, so that a callback which retries does not recurse.
  struct refusal {
    ev_watcher carrier;
    request_callback callback;
  };

  static void deliver_refusal(struct ev_loop* handle, ev_watcher* carrier, int revents);

  int references_ = 0;
  bool delivered_error_ = false;
  int hidden_errno_ = 0;
  uint64_t error_count_ = 0;
  error_record last_error_;
  refusal refusal_{};
  struct ev_loop* const handle_;
  pending_queue& pending_;
  const run_state& run_;
  const outer_loops& outer_;
};

}  // namespace evloom::core
