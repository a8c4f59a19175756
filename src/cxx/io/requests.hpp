// What the operations in this folder are made of.
#pragma once

#include <algorithm>

#include "evloom/time.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

template <class Owner>
result<Owner> own(const opened& state) noexcept {
  if (!state) return state.error();
  return Owner(*state);
}

// The error for using a descriptor in another world than its own, or none.
std::error_code check_world(const descriptor_state& state, const loop_parts& user) noexcept;

// The error for a call that does not wait: it is closed, or a simulated host would reach a real
// one.
std::error_code check_usable(const descriptor_state* state) noexcept;

// A request that repeats `call(state)` until it gives something other than EAGAIN.
template <class Call>
class call_request : public io_request {
 public:
  call_request(descriptor_state* const& owner, io_kind wanted, const char* verb, Call call) noexcept
      : io_request(owner, wanted), verb_(verb), call_(call) {}

  outcome call() noexcept override { return call_(*target); }
  const char* verb() const noexcept override { return verb_; }

 protected:
  call_request(call_request&&) noexcept = default;
  ~call_request() = default;

 private:
  const char* verb_;
  [[no_unique_address]] Call call_;
};

// Takes its turn among the descriptor's reads or writes, and gives result<size_t>.
template <class Call>
auto request(descriptor_state* const& owner, io_kind kind, const char* verb, Call call) noexcept {
  return io_operation<std::size_t, call_request<Call>>(owner, kind, verb, call);
}

// Keeps a descriptor's state in memory for a task, whatever becomes of its owner.
class descriptor_hold {
 public:
  explicit descriptor_hold(descriptor_state* held) noexcept : state(held) {
    if (state != nullptr) ++state->holds;
  }
  descriptor_hold(const descriptor_hold&) = delete;
  descriptor_hold& operator=(const descriptor_hold&) = delete;
  ~descriptor_hold();

  bool closed() const noexcept { return state == nullptr || state->closed; }

  descriptor_state* const state;
};

// A fast path was refused, by the file system or by a sandbox, and the plain one may still work.
inline bool is_unsupported(std::error_code error) noexcept {
  return error == std::errc::invalid_argument || error == std::errc::function_not_supported ||
         error == std::errc::operation_not_supported ||
         error == std::errc::operation_not_permitted || error == std::errc::not_enough_memory;
}

// For what the kernel does not announce: a free descriptor, room at a Unix socket, a lease's end.
class back_off {
 public:
  auto wait() noexcept {
    constexpr duration longest_pause = std::chrono::milliseconds(100);
    return sleep_for(std::exchange(pause_, std::min(2 * pause_, longest_pause)));
  }

 private:
  duration pause_ = std::chrono::milliseconds(1);
};

}  // namespace evloom::detail
