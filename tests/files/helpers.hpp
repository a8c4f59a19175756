// What the tests of files and children share.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <evloom/file_system.hpp>

#include <bit>

#include "cxx_faults/kit.hpp"

namespace evloom {

namespace fs = file_system;

// From now on, `call` gets the seccomp verdict `action` on this thread and those that it starts,
// if the bits `mask` of its first argument equal `value`.
inline void filter_call(long call, unsigned action, unsigned mask = 0, unsigned value = 0) {
  constexpr unsigned low_half = std::endian::native == std::endian::big ? 4 : 0;
  std::array<sock_filter, 7> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(call), 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + low_half),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) skip("there is no seccomp");
}

inline void refuse_call(long call, unsigned error, unsigned mask = 0, unsigned value = 0) {
  filter_call(call, SECCOMP_RET_ERRNO | error, mask, value);
}

// A loop, and a fresh folder as the working directory.
class workshop : public loop {
 public:
  explicit workshop(const loop_options& options = {}) : loop(options) {
    if (test::is_simulated()) return;
    need(chdir(folder_.path().c_str()));
    umask(022);
  }

  using loop::run;
  template <awaitable Operation>
  typename Operation::value_type run(Operation operation) {
    return step(*this, std::move(operation));
  }

  file open(const std::string& path, open_mode mode) { return run(file::open(path, mode)).value(); }

  std::string names_in(const std::string& path) {
    std::string names;
    for (const fs::entry& each : run(fs::list(path)).value()) names += each.name + ' ';
    return names;
  }

 private:
  test::either_folder folder_;
};

using test::text_at;

// Keeps a loop's only pool thread busy while it lives, so that whatever needs the pool waits.
class blocked_pool {
 public:
  explicit blocked_pool(loop& own) : own_(own) {
    own.spawn([this]() -> task<> {
      co_await in_thread([this] {
        while (!is_free_) std::this_thread::sleep_for(1ms);
      });
      has_ended_ = true;
    });
    settle(own);
  }
  ~blocked_pool() {
    is_free_ = true;
    run_until(own_, [this] { return has_ended_; });
  }

 private:
  loop& own_;
  std::atomic<bool> is_free_ = false;
  bool has_ended_ = false;
};

}  // namespace evloom
