// ev_once: an ev_io and an ev_timer that the loop owns.
#pragma once

#include "core/base/watcher.hpp"

namespace evloom::core {

struct once_request;
using once_callback = void (*)(int revents, void* arg);

// Requests are reused, and freed with the loop.
struct once_pool {
  once_pool() = default;
  once_pool(const once_pool&) = delete;
  once_pool& operator=(const once_pool&) = delete;
  ~once_pool();

  once_request* all = nullptr;
  once_request* unused = nullptr;
  // Carries one failure when there is no memory, so that a callback which retries does not recurse.
  ev_watcher refusal{};
  once_callback refusal_callback = nullptr;
};

void start_once(loop& owner, int fd, int events, double timeout, once_callback callback, void* arg);
// The program's function, if the watcher belongs to a request.
once_callback once_callback_of(ev_watcher* watcher);

}  // namespace evloom::core
