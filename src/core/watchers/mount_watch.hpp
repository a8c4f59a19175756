// Notice of mounts and unmounts, which can reroute any path and of which inotify says nothing.
//
// Linux tells of them through POLLPRI on the mount table, but only once, to the first who asks
// (mounts_poll). That could be an outer loop which polls this one's descriptor. The table is also
// always readable, so it is watched for edges in an epoll set of its own: that stays readable until
// the edge is taken.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

class mount_notifier {
 public:
  // False if there can be no notice now. `handler` is to call take_notice.
  bool watch(loop& owner, hidden_handler handler);
  // True if the mounts have changed since the last time.
  bool take_notice(loop& owner);

  void close(loop& owner) {
    edges_.close(owner);
    table_.close(owner);
  }

 private:
  internal_fd table_;
  internal_fd edges_;
};

}  // namespace evloom::core
