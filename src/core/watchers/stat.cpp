#include "core/watchers/stat.hpp"

#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

constexpr double default_stat_interval = 5.0074891;
constexpr double shortest_stat_interval = 0.1074891;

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

// The timer is always active, so that beginning to poll needs no memory.
void set_polling(loop& owner, ev_stat* watcher, bool polling) {
  const double interval = watcher->interval > 0 ? watcher->interval : default_stat_interval;
  const double repeat = polling ? interval : never;
  if (watcher->timer.repeat == repeat) return;
  watcher->timer.repeat = repeat;
  restart(owner, &watcher->timer);
}

void on_notice(loop& owner, ev_watcher* watcher, int revents);

void route(loop& owner, watched_path& path) {
  const coverage result = owner.stats->notifier.watch(owner, path, on_notice);
  // The next poll tries again.
  path.rerouted = result == coverage::partial;
  set_polling(owner, path.watcher, result != coverage::complete);
}

void poll_until_answered(loop& owner, watched_path& path) {
  path.rerouted = true;
  set_polling(owner, path.watcher, true);
}

// Returns true if the watcher was queued.
bool look(loop& owner, watched_path& path) {
  if (path.rerouted) route(owner, path);
  ev_stat* watcher = path.watcher;
  const struct stat before = watcher->attr;
  if (!refresh(watcher)) poll_until_answered(owner, path);
  if (same_status(before, watcher->attr)) return false;
  watcher->prev = before;
  owner.pending.push(base(watcher), EV_STAT, kind::stat);
  return true;
}

void on_stat_timer(loop& owner, ev_watcher* timer, int /*revents*/) {
  look(owner, *owner.stats->paths[enclosing<ev_stat>(timer, offsetof(ev_stat, timer))->active - 1]);
}

void on_notice(loop& owner, ev_watcher* /*watcher*/, int revents) {
  bool overflowed = false;
  for (watched_path* path = owner.stats->notifier.read_events(owner, overflowed); path;
       path = path->next_touched) {
    path->touched = false;
    look(owner, *path);
  }
  if (overflowed) rebuild_stats(owner);
  if (!(revents & EV_ERROR)) return;
  close_stats(owner);
  for (watched_path* path : owner.stats->paths) poll_until_answered(owner, *path);
}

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
  if (!watcher->path) return fail(owner, base(watcher), kind::stat, cause::bad_path, EINVAL);
  if (!(watcher->interval >= 0))
    return fail(owner, base(watcher), kind::stat, cause::bad_interval, EINVAL);
  if (watcher->interval > 0 && watcher->interval < shortest_stat_interval)
    watcher->interval = shortest_stat_interval;

  init_hidden(base(&watcher->timer), on_stat_timer, watcher->priority);
  ev_timer_set(&watcher->timer, never, never);
  if (!owner.stats) owner.stats = sys::create<stat_state>();
  auto* path =
      owner.stats && owner.stats->paths.reserve_more() ? sys::create<watched_path>() : nullptr;
  if (!path || start_hidden(owner, &watcher->timer) != 0) {
    sys::destroy(path);
    return fail(owner, base(watcher), kind::stat, cause::no_memory, ENOMEM);
  }
  path->watcher = watcher;
  owner.stats->paths.push_reserved(path);
  watcher->active = static_cast<int>(owner.stats->paths.size());
  admit(owner, base(watcher));
  route(owner, *path);
  watcher->attr = {};
  if (!refresh(watcher)) poll_until_answered(owner, *path);
}

void stop(loop& owner, ev_stat* watcher) {
  owner.pending.withdraw(base(watcher));
  const uint32_t index = static_cast<uint32_t>(watcher->active) - 1;
  if (owner.stats && index < owner.stats->paths.size() &&
      owner.stats->paths[index]->watcher == watcher) {
    sys::array<watched_path*>& paths = owner.stats->paths;
    watched_path* path = paths[index];
    paths[index] = paths.back();
    paths.pop()->watcher->active = watcher->active;
    owner.stats->notifier.unwatch(owner, *path);
    sys::destroy(path);
    stop_hidden(owner, &watcher->timer);
    --owner.references;
  }
  watcher->active = 0;
}

void close_stats(loop& owner) {
  owner.stats->notifier.close(owner);
  for (watched_path* path : owner.stats->paths) owner.stats->notifier.unwatch(owner, *path);
}

void rebuild_stats(loop& owner) {
  for (watched_path* path : owner.stats->paths) {
    path->rerouted = true;
    // This runs just before a poll, which must not sleep on the event.
    if (look(owner, *path)) owner.pending.requeue(base(path->watcher), EV_STAT, {kind::stat}, true);
  }
}

}  // namespace evloom::core
