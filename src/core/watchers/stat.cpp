#include "core/watchers/stat.hpp"

#include "core/watchers/mount_watch.hpp"
#include "core/watchers/path_watch.hpp"
#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

// Programs can observe these, so they are libev's.
constexpr double default_stat_interval_seconds = 5.0074891;
constexpr double shortest_stat_interval_seconds = 0.1074891;

bool same_time(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

bool same_status(const struct stat& one, const struct stat& other) {
#ifdef __APPLE__
  const bool same_times = same_time(one.st_atimespec, other.st_atimespec) &&
                          same_time(one.st_mtimespec, other.st_mtimespec) &&
                          same_time(one.st_ctimespec, other.st_ctimespec);
#else
  const bool same_times = same_time(one.st_atim, other.st_atim) &&
                          same_time(one.st_mtim, other.st_mtim) &&
                          same_time(one.st_ctim, other.st_ctim);
#endif
  return same_times && one.st_dev == other.st_dev && one.st_ino == other.st_ino &&
         one.st_mode == other.st_mode && one.st_nlink == other.st_nlink &&
         one.st_uid == other.st_uid && one.st_gid == other.st_gid && one.st_rdev == other.st_rdev &&
         one.st_size == other.st_size;
}

// No notice tells of a chdir, so such a path is polled, and resolved afresh each time.
bool is_relative(const watched_path& path) { return path.watcher->path[0] != '/'; }

// The timer is always active, so that beginning to poll needs no memory.
void set_polling(loop& owner, ev_stat* watcher, bool polling) {
  const double interval = watcher->interval > 0 ? watcher->interval : default_stat_interval_seconds;
  const double repeat = polling ? interval : never;
  if (watcher->timer.repeat == repeat) return;
  watcher->timer.repeat = repeat;
  restart(owner, &watcher->timer);
}

class stat_watchers final : public extension {
 public:
  static constexpr kind type = kind::stat;
  using extension::extension;

  // False for want of memory.
  bool add(ev_stat* watcher) {
    init_hidden(base(&watcher->timer), on_timer, watcher->priority);
    ev_timer_set(&watcher->timer, never, never);
    auto* path = paths_.reserve_one() ? sys::create<watched_path>() : nullptr;
    if (!path || start_hidden(owner_, &watcher->timer) != 0) {
      sys::destroy(path);
      return false;
    }
    path->watcher = watcher;
    paths_.add_reserved(path);
    owner_.ledger.admit(base(watcher));
    route(*path);
    watcher->attr = {};
    if (!refresh(watcher)) poll_until_answered(*path);
    return true;
  }

  void remove(ev_stat* watcher) {
    watched_path* path = paths_.remove(base(watcher));
    if (!path) return;
    notifier_.unwatch(owner_, *path);
    sys::destroy(path);
    stop_hidden(owner_, &watcher->timer);
    owner_.ledger.retire();
  }

 private:
  void route(watched_path& path) {
    const bool sees_mounts =
        !(owner_.flags & EVFLAG_NOINOTIFY) && mounts_.watch(owner_, on_mount_notice);
    const coverage result = notifier_.watch(owner_, path, on_notice);
    // The next poll tries again.
    path.rerouted = result == coverage::partial || !sees_mounts;
    set_polling(owner_, path.watcher,
                result != coverage::complete || !sees_mounts || is_relative(path));
  }

  void poll_until_answered(watched_path& path) {
    path.rerouted = true;
    set_polling(owner_, path.watcher, true);
  }

  // Returns true if the watcher was queued.
  bool look(watched_path& path) {
    if (path.rerouted) route(path);
    ev_stat* watcher = path.watcher;
    const struct stat before = watcher->attr;
    if (!refresh(watcher)) poll_until_answered(path);
    if (same_status(before, watcher->attr)) return false;
    watcher->prev = before;
    owner_.pending.push(base(watcher), EV_STAT, type);
    return true;
  }

  static void on_timer(loop& owner, ev_watcher* timer, int /*revents*/) {
    stat_watchers& self = *owner.extensions.find<stat_watchers>();
    auto* watcher = enclosing<ev_stat>(timer, offsetof(ev_stat, timer));
    watched_path* path = self.paths_.find(base(watcher));
    if (!path) return;
    path->rerouted |= is_relative(*path);
    self.look(*path);
  }

  static void on_notice(loop& owner, ev_watcher* /*watcher*/, int revents) {
    stat_watchers& self = *owner.extensions.find<stat_watchers>();
    bool overflowed = false;
    for (watched_path* path = self.notifier_.read_events(owner, overflowed); path;
         path = path->next_touched) {
      path->touched = false;
      self.look(*path);
    }
    if (overflowed) self.reopen_descriptors();
    if (!(revents & EV_ERROR)) return;
    self.close_descriptors();
    for (watched_path* path : self.paths_) self.poll_until_answered(*path);
  }

  static void on_mount_notice(loop& owner, ev_watcher* /*watcher*/, int revents) {
    stat_watchers& self = *owner.extensions.find<stat_watchers>();
    if (revents & EV_ERROR) {
      self.mounts_.close(owner);
      for (watched_path* path : self.paths_) self.poll_until_answered(*path);
    } else if (self.mounts_.take_notice(owner)) {
      for (watched_path* path : self.paths_) {
        path->rerouted = true;
        self.look(*path);
      }
    }
  }

  // Forgets the kernel's watches, and leaves them as they are.
  void close_descriptors() override {
    notifier_.close(owner_);
    mounts_.close(owner_);
    for (watched_path* path : paths_) notifier_.unwatch(owner_, *path);
  }

  void reopen_descriptors() override {
    for (watched_path* path : paths_) {
      path->rerouted = true;
      // This runs just before a poll, which must not sleep on the event.
      if (look(*path)) owner_.pending.requeue(base(path->watcher), EV_STAT, {type}, true);
    }
  }

  void destroy() override {
    for (watched_path* path : paths_) sys::destroy(path);
    sys::destroy(this);
  }

  void visit(const visitor& each) override { paths_.visit(each, type); }

  void verify() override {
    constexpr const char* invariant = "a started ev_stat is active and has its timer";
    notifier_.verify();
    paths_.verify(invariant);
    for (const watched_path* path : paths_)
      require(owner_.timers.holds(as<ev_watcher_time>(&path->watcher->timer)), invariant);
  }

  roster<watched_path> paths_;
  path_notifier notifier_;
  mount_notifier mounts_;
};

}  // namespace

bool refresh(ev_stat* watcher) {
  struct stat status {};
  if (watcher->path && lstat(watcher->path, &status) == 0) {
    // 0 is reserved for a missing file, but some file systems count no links.
    if (status.st_nlink == 0) status.st_nlink = 1;
    watcher->attr = status;
    return true;
  }
  if (watcher->path && (errno == ENOMEM || errno == EINTR)) return false;
  watcher->attr.st_nlink = 0;
  // Any other failure counts as a missing file too, but can end without notice.
  return !watcher->path || errno == ENOENT || errno == ENOTDIR;
}

void start(loop& owner, ev_stat* watcher) {
  if (watcher->active) return;
  const auto refuse = [&](cause failure, int errnum) {
    owner.ledger.fail(base(watcher), kind::stat, failure, errnum);
  };
  if (!watcher->path) return refuse(cause::bad_path, EINVAL);
  if (!(watcher->interval >= 0)) return refuse(cause::bad_interval, EINVAL);
  if (watcher->interval > 0 && watcher->interval < shortest_stat_interval_seconds)
    watcher->interval = shortest_stat_interval_seconds;
  auto* stats = owner.extensions.obtain<stat_watchers>(owner);
  if (!stats || !stats->add(watcher)) refuse(cause::no_memory, ENOMEM);
}

void stop(loop& owner, ev_stat* watcher) {
  owner.pending.withdraw(base(watcher));
  if (auto* stats = owner.extensions.find<stat_watchers>()) stats->remove(watcher);
  watcher->active = 0;
}

}  // namespace evloom::core
