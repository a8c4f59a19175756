// ev_stat. Notices only say when to look; comparing two results of lstat decides.
#pragma once

#include "core/watchers/path_watch.hpp"

namespace evloom::core {

struct stat_state {
  ~stat_state() {
    for (watched_path* path : paths) sys::destroy(path);
  }

  // `active` is the index plus 1.
  sys::array<watched_path*> paths;
  path_notifier notifier;
};

void start(loop& owner, ev_stat* watcher);
void stop(loop& owner, ev_stat* watcher);
// Updates `attr`. False if the kernel gave no clear answer, so that it must be asked again.
bool refresh(ev_stat* watcher);
// Forgets the kernel's watches, and leaves them as they are.
void close_stats(loop& owner);
void rebuild_stats(loop& owner);

}  // namespace evloom::core
