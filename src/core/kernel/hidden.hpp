// The loop's own watchers. They hold no reference, and the program never sees them. All have
// run_hidden as their callback, and their handler as their own_data.
#pragma once

#include "core/base/watcher.hpp"

namespace evloom::core {

struct loop;

using hidden_handler = void (*)(loop& owner, ev_watcher* watcher, int revents);
void run_hidden(struct ev_loop* owner, ev_watcher* watcher, int revents);

inline bool is_hidden(const ev_watcher* watcher) { return watcher->cb == own_callback<run_hidden>; }

inline void init_hidden(ev_watcher* watcher, hidden_handler handler, int priority = EV_MAXPRI) {
  init_own(watcher, own_callback<run_hidden>, reinterpret_cast<void*>(handler), priority);
}

}  // namespace evloom::core
