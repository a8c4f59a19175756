// One loop can reap a child before another has started its watcher. The latest exits are kept.
#pragma once

#include <cstdint>
#include <utility>

#include "sys/process.hpp"

namespace evloom::core {

// A loop is known here by one bit.
class recent_exits {
 public:
  // `told` are the loops that have had it for a watcher of this pid.
  void add(int pid, int status, uint32_t told) {
    exit_record& record = exits_[next_++ % capacity];
    record = {pid, status, told, {}};
    record.parent.renew();
  }

  // Each loop can take an exit once.
  bool take(int pid, uint32_t loop_bit, int& status) {
    for (uint32_t age = 1; age <= capacity; ++age) {
      exit_record& each = exits_[(next_ - age) % capacity];
      if (each.pid != pid || !each.parent.is_current()) continue;
      status = each.status;
      return !(std::exchange(each.told, each.told | loop_bit) & loop_bit);
    }
    return false;
  }

  // With no bit, nothing counts as taken.
  bool find(int pid, int& status) { return pid > 0 && take(pid, 0, status); }

 private:
  static constexpr uint32_t capacity = 1024;

  struct exit_record {
    int pid;
    int status;
    uint32_t told;
    sys::process_stamp parent;
  };

  exit_record exits_[capacity] = {};
  uint32_t next_ = 0;
};

}  // namespace evloom::core
