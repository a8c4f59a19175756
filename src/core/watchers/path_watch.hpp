// Notice of anything that can change what lstat says about a path, through inotify.
//
// inotify watches inodes, not paths. So every inode that resolving the path goes through is watched
// for being moved or removed, symbolic links included. That notices swapped parents and links, and
// leaves the loop asleep while other files come and go in those directories.
#pragma once

#include "core/base/keyed_lists.hpp"
#include "core/kernel/loop.hpp"

namespace evloom::core {

struct watched_path {
  ev_stat* watcher = nullptr;
  // Its entries in path_notifier::listeners_.
  sys::array<keyed_lists::handle> listeners;
  watched_path* next_touched = nullptr;
  bool touched = false;
  // The path may lead through other inodes now.
  bool rerouted = false;
};

enum class coverage {
  complete,
  // The path crosses a file system that can change without notice.
  blind,
  // Something could not be watched, which may pass.
  partial,
};

class path_notifier {
 public:
  // Replaces the path's watches with ones for where it leads now. `handler` is to call read_events.
  coverage watch(loop& owner, watched_path& path, hidden_handler handler);
  void unwatch(loop& owner, watched_path& path);

  // Returns the list of touched paths. `overflowed` means that any may have been.
  watched_path* read_events(loop& owner, bool& overflowed);

  // Every path must be unwatched next.
  void close(loop& owner) { inotify_.close(owner); }
  void verify() const { listeners_.verify(); }

 private:
  class walk;

  void drop_first(watched_path& path, uint32_t count, bool tell_kernel);

  internal_fd inotify_;
  // By watch descriptor and which of its events matter.
  keyed_lists listeners_;
};

}  // namespace evloom::core
