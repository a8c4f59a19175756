#include "runtime/parts.hpp"

#include <evx.h>

#include <array>

#include "runtime/driver.hpp"
#include "task/memory.hpp"

namespace evloom::detail {
namespace {

__attribute__((tls_model("initial-exec"))) constinit thread_local thread_membership* newest =
    nullptr;
constinit thread_local int other_cache_users = 0;

void start_caching_if_unused() noexcept {
  if (newest != nullptr || other_cache_users != 0) return;
  start_caching_frames();
  start_caching_buffers();
}

void stop_caching_if_unused() noexcept {
  if (newest != nullptr || other_cache_users != 0) return;
  stop_caching_frames();
  stop_caching_buffers();
}

}  // namespace

caching_memory::caching_memory() noexcept {
  start_caching_if_unused();
  ++other_cache_users;
}

caching_memory::~caching_memory() {
  --other_cache_users;
  stop_caching_if_unused();
}

loop_parts* loop_parts::current() noexcept {
  if (running_here::running_ != nullptr) return running_here::running_;
  return newest != nullptr ? &newest->member_ : nullptr;
}

struct ev_loop* loop_parts::use_native() const noexcept {
  if (driven_by != nullptr) driven_by->note_native_use();
  return native;
}

thread_membership::thread_membership(loop_parts& member) noexcept
    : member_(member), older_(newest) {
  start_caching_if_unused();
  newest = this;
}

thread_membership::~thread_membership() {
  thread_membership** place = &newest;
  while (*place != nullptr && *place != this) place = &(*place)->older_;
  if (*place != nullptr) *place = older_;
  stop_caching_if_unused();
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
