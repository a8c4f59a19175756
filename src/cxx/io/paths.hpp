// What the operations on paths have in common.
#pragma once

#include "evloom/threads.hpp"
#include "io/requests.hpp"

namespace evloom::detail {

// The kernel would take only what comes before it.
inline bool has_nul(std::string_view text) noexcept {
  return text.find('\0') != std::string_view::npos;
}

// Gives call(disk::cache_only), or else call(disk::may_wait) from the pool, for as long as that
// says EAGAIN. `call` must outlive the task.
template <class Call>
task<std::invoke_result_t<Call&, disk>> from_cache_or_disk(const Call& call) {
  constexpr auto not_yet = std::errc::resource_unavailable_try_again;
  if (auto made = call(disk::cache_only); made.error() != not_yet) co_return made;
  for (back_off pause;;) {
    auto made = co_await in_thread(std::cref(call), disk::may_wait);
    if (made.error() != not_yet) co_return made;
    co_await pause.wait();
  }
}

// directory::open_file, which also tells what it has opened.
task<result<file>> open_beneath(std::shared_ptr<const descriptor> directory, std::string path,
                                file_system::status* found);

}  // namespace evloom::detail
