#include "runtime/parts.hpp"

#include <evx.h>

#include <array>

#include "runtime/driver.hpp"
#include "task/memory.hpp"

namespace evloom::detail {
namespace {

__attribute__((tls_model("initial-exec"))) constinit thread_local thread_membership* newest =
    nullptr;

}  // namespace

loop_parts* loop_parts::current() noexcept {
  if (running_here::running_ != nullptr) return running_here::running_;
  return newest != nullptr ? &newest->member_ : nullptr;
}

struct ev_loop* loop_parts::use_native() const noexcept {
  if (driven_by != nullptr) driven_by->note_native_use();
  return native;
}

thread_membership::thread_membership(loop_parts& member) noexcept
    : member_(member), older_(std::exchange(newest, this)) {
  if (older_ != nullptr) return;
  start_caching_frames();
  start_caching_buffers();
}

thread_membership::~thread_membership() {
  thread_membership** place = &newest;
  while (*place != nullptr && *place != this) place = &(*place)->older_;
  if (*place != nullptr) *place = older_;
  if (newest != nullptr) return;
  stop_caching_frames();
  stop_caching_buffers();
}

bool thread_membership::is_this_thread() const noexcept {
  const thread_membership* each = newest;
  while (each != nullptr && each != this) each = each->older_;
  return each != nullptr;
}

std::exception_ptr last_loop_error(struct ev_loop* loop) noexcept {
  std::array<char, 256> text{};
  evx_last_error(loop, text.data(), text.size());
  try {
    throw std::system_error(evx_last_errno(loop), std::system_category(), text.data());
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace evloom::detail
