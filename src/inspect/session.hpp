// The memory that the evloom command shares with every process of one observed program.
//
// The command's monitor process owns it as a memfd. Observers and viewers open that through
// /proc/MONITOR/fd, so the kernel decides who may look, and it goes when its last user does.
// A worker that has dropped its privileges can still write here: readers check every index and
// trust no string to be terminated.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <climits>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <span>

#include "inspect/task_records.hpp"

namespace evloom::inspect {

inline constexpr char session_variable[] = "EVLOOM_SESSION";
// How /proc shows the memfd. The monitor's process id follows.
inline constexpr char session_link_prefix[] = "/memfd:evloom.";
// The last two bytes count changes to the layout below.
inline constexpr std::uint64_t session_magic = 0x65766c6f6f6d'0005;

inline constexpr std::uint32_t max_loops = 256;
inline constexpr std::uint32_t max_functions = 512;
inline constexpr std::uint32_t max_modules = 32;
inline constexpr std::uint32_t max_nesting = 16;
inline constexpr std::uint32_t max_listed_watchers = 65536;
inline constexpr std::uint32_t watcher_type_count = 13;

inline constexpr std::uint64_t millisecond_ns = 1'000'000;
inline constexpr std::uint64_t second_ns = 1'000'000'000;

// Under --all-clocks the observer points this past the program's shifted clocks.
inline int (*read_clock)(clockid_t, timespec*) = clock_gettime;

inline std::uint64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  read_clock(clock, &now);
  return now.tv_sec * second_ns + now.tv_nsec;
}

// A number that processes can sleep on until it changes.
class bell {
 public:
  std::uint32_t rings() const { return rings_.load(); }

  void ring() {
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

  // Both may return early.
  void wait(std::uint32_t seen) { syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, nullptr); }
  void wait(std::uint32_t seen, std::uint64_t timeout_ns) {
    const timespec timeout{static_cast<time_t>(timeout_ns / second_ns),
                           static_cast<long>(timeout_ns % second_ns)};
    syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, &timeout);
  }

 private:
  std::atomic<std::uint32_t> rings_;
};

// A figure with one writer, which therefore needs no locked instruction.
class figure {
 public:
  std::uint64_t get() const { return value_.load(std::memory_order_acquire); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_release); }
  void add(std::uint64_t amount) { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_;
};

// From one loop to the monitor. The loop never waits: what does not fit is counted.
template <class Record, std::uint32_t Capacity>
class record_queue {
 public:
  // Returns true when the queue has just become half full.
  bool push(const Record& record) {
    const std::uint64_t head = head_.get();
    const std::uint64_t used = head - tail_.get();
    if (used >= Capacity) {
      ++dropped_;
      return false;
    }
    records_[head % Capacity] = record;
    head_.set(head + 1);
    return used == Capacity / 2;
  }

  template <class Visitor>
  void drain(Visitor visit) {
    const std::uint64_t tail = tail_.get();
    const std::uint64_t count = std::min<std::uint64_t>(head_.get() - tail, Capacity);
    for (std::uint64_t i = 0; i < count; ++i) visit(Record(records_[(tail + i) % Capacity]));
    if (count > 0) tail_.set(tail + count);
  }

  bool empty() const { return head_.get() == tail_.get(); }
  std::uint64_t take_dropped() { return dropped_.exchange(0); }

 private:
  figure head_;
  std::atomic<std::uint64_t> dropped_;
  figure tail_;
  Record records_[Capacity];
};

// For a task, whose type is task_type: `address` is its frame, `number` the line that it was
// resumed at or 0, and `target` its name. `events` is 0, or the number of steps in a stall made of
// several.
struct watcher_record {
  std::uint64_t address;
  std::uint64_t callback;
  // EV_IO, EV_TIMER and so on, or 0 for a watcher that was fed an event.
  std::int32_t type;
  std::int32_t priority;
  // The descriptor, signal or process.
  std::int32_t number;
  std::int32_t events;
  double remaining;
  double repeat;
  // The path of an ev_stat, or what a descriptor is open on.
  char target[200];
};

struct stall_record {
  std::uint64_t since_ns;
  std::uint64_t duration_ns;
  watcher_record watcher;
};

struct listed_watcher {
  // Written last, so a record that carries the viewer's ticket is complete.
  std::atomic<std::uint32_t> ticket;
  std::uint32_t loop_id;
  watcher_record watcher;
};

enum class trace_kind : std::uint32_t { callback, wait, poll, references, lag };

struct trace_record {
  std::uint64_t start_ns;
  // A duration in nanoseconds, or the number of references.
  std::uint64_t value;
  std::uint64_t callback;
  std::int32_t type;
  std::int32_t number;
  trace_kind kind;
};

using trace_queue = record_queue<trace_record, 65536>;

struct function_record {
  figure address;
  std::int32_t type;
  figure calls;
  figure total_ns;
  figure worst_ns;
  // For a task: where loop_slot::texts has its name and then its file, or 0.
  std::uint32_t text;
  std::int32_t line;
  // The loop's own notes: the function's time in the latest hold that it had a part in.
  std::uint64_t hold_began_ns;
  std::uint64_t in_hold_ns;
};

// An executable or library that holds callbacks. It lets them be named after the process is gone.
struct module_record {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t bias;
  // Tells it from a later build at the same path; 0 if it has none.
  std::uint64_t build_id;
  char path[1000];
};

inline std::uint64_t short_build_id(const void* bytes, std::size_t size) {
  std::uint64_t id = 0;
  std::memcpy(&id, bytes, std::min(size, sizeof id));
  return id;
}

// Durations fall into eight buckets for each power of two, up to 18 minutes.
inline constexpr std::uint32_t lag_buckets = 304;

constexpr std::uint32_t lag_bucket(std::uint64_t lag_ns) {
  const std::uint32_t shift = std::bit_width(lag_ns | 8U) - 4;
  return std::min<std::uint64_t>(shift * 8 + (lag_ns >> shift), lag_buckets - 1);
}

constexpr std::uint64_t lag_bucket_middle_ns(std::uint32_t bucket) {
  return bucket < 16 ? bucket : (std::uint64_t{2} * (bucket % 8 + 8) + 1) << (bucket / 8 - 2);
}

// What a loop finds when a viewer asks it to count its watchers.
struct census {
  std::int64_t references;
  std::uint64_t errors;
  double worst_timer_lag;
  std::uint32_t watchers[watcher_type_count];
  // -1 unless the loop is libevloom's.
  std::int64_t tasks;
};

// A closed slot waits for the monitor to empty its queues.
enum class slot_state : std::uint32_t { free, claimed, live, closed };

// Cleared for each new loop.
struct loop_record {
  std::uint32_t id;
  std::int32_t pid;
  std::atomic<std::int32_t> thread;
  std::uint32_t backend;
  char program[64];
  std::uint64_t created_ns;

  // Each is 0 while the loop is doing something else. `calls` changes only while the first is 0.
  figure calling_since_ns;
  figure waiting_since_ns;
  figure depth;
  watcher_record calls[max_nesting];

  figure iterations;
  figure callbacks;
  figure busy_ns;
  figure stalls;
  figure total_lag_ns;
  figure lag[lag_buckets];
  function_record functions[max_functions];
  figure module_count;

  figure answered_census;
  figure answered_listing;
  figure begun_listing;
  figure listing_began_ns;
  figure tasks_left_out;
  census counted;
};

struct loop_slot {
  std::atomic<slot_state> state;
  loop_record loop;
  module_record modules[max_modules];
  record_queue<stall_record, 64> stalls;
  char texts[32768];
};

struct settings {
  // 0 leaves the choice to the program.
  std::uint32_t backend = 0;
  bool trace = false;
  bool virtual_time = false;
  bool all_clocks = false;
  bool fail_on_stall = false;
  bool fixed_io_wait = false;
  bool shuffle = false;
  std::uint64_t io_wait_ns = 20 * millisecond_ns;
  std::uint64_t shuffle_seed = 0;
  // 0 reports none.
  std::uint64_t stall_ns = 0;

  // Stalls are counted even where they are not reported.
  std::uint64_t stall_limit_ns() const { return stall_ns != 0 ? stall_ns : 100 * millisecond_ns; }
};

struct session {
  std::uint64_t magic;
  settings options;
  std::int32_t monitor_pid;
  std::int32_t program_pid;
  std::atomic<bool> failed_to_start;
  // It got past exec and the loader, so a trace may replace the earlier one.
  std::atomic<bool> program_started;
  std::atomic<bool> library_linked;
  std::atomic<bool> loop_attempted;
  std::atomic<bool> program_exiting;
  std::atomic<bool> forked;
  // The monitor knows of a callback that has passed the limit, in any process.
  std::atomic<bool> stalled;
  std::atomic<std::uint32_t> loops_created;
  std::atomic<std::uint32_t> loops_without_slot;

  bell monitor_bell;
  // Asks the monitor to free the slots of dead processes now, and not at its next sweep.
  std::atomic<bool> sweep_wanted;
  std::atomic<std::uint32_t> flushes_requested;
  std::atomic<std::uint32_t> flushes_done;
  bell flushed_bell;

  // A viewer rings for a census. While `listing_ticket` is not 0, loops also list their tasks
  // and, if they are wanted, their watchers.
  bell census_bell;
  std::atomic<std::uint32_t> listing_ticket;
  std::atomic<std::uint32_t> listing_size;
  std::atomic<bool> watchers_wanted;

  loop_slot slots[max_loops];
  listed_watcher listing[max_listed_watchers];
  task_listing tasks;

  // A loop takes the first free slot, so the pages of the later ones need never be touched.
  std::span<loop_slot> used_slots() { return {slots, std::min(loops_created.load(), max_loops)}; }

  // One queue for each slot follows the structure, in a traced session only.
  trace_queue& trace_of(const loop_slot& slot) {
    return reinterpret_cast<trace_queue*>(this + 1)[&slot - slots];
  }

  static std::size_t size(bool trace) {
    return sizeof(session) + (trace ? max_loops * sizeof(trace_queue) : 0);
  }

  // Returns when the monitor has written out everything recorded so far, or has failed to for 5 s.
  void flush() {
    const std::uint32_t ticket = ++flushes_requested;
    const std::uint64_t give_up_ns = now_ns() + 5 * second_ns;
    monitor_bell.ring();
    for (;;) {
      const std::uint32_t seen = flushed_bell.rings();
      if (flushes_done >= ticket || now_ns() > give_up_ns) return;
      flushed_bell.wait(seen, 100 * millisecond_ns);
    }
  }
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "a lock would not be shared");

}  // namespace evloom::inspect
