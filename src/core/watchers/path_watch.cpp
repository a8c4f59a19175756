#include "core/watchers/path_watch.hpp"

#if EVLOOM_HAVE_LINUX_CALLS

#include <sys/inotify.h>
#include <sys/vfs.h>

#include <climits>

namespace evloom::core {
namespace {

// Which of an inode's events a listener wants. Other values are the hash of one entry's name.
// Every path that uses a watch listens to `itself`, so those listeners are its reference count.
constexpr uint32_t itself = 0;
constexpr uint32_t any_entry = 1;

constexpr uint32_t self_events = IN_MOVE_SELF | IN_DELETE_SELF;
constexpr uint32_t entry_events = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

constexpr uint64_t listener_key(int wd, uint32_t selector) {
  return static_cast<uint64_t>(wd) << 32 | selector;
}

uint32_t name_selector(const char* name) {
  uint32_t hash = 0x811c9dc5;
  for (; *name; ++name) hash = (hash ^ static_cast<unsigned char>(*name)) * 0x1000193;
  return hash | 2;
}

// Which changes go through this kernel's VFS, which is where inotify sits. An overlay's files also
// change when those of its layers do, and only the layer's own inode is told of that.
enum class notice { of_all, of_all_but_layers, unreliable };

notice notice_on(const char* path) {
  constexpr uint32_t overlayfs = 0x794c7630;
  static constexpr uint32_t local_file_systems[] = {
      0xef53,      // ext2, ext3, ext4
      0x58465342,  // xfs
      0x9123683e,  // btrfs
      0x01021994,  // tmpfs
      0x858458f6,  // ramfs
      0xf2f52010,  // f2fs
      0x2fc12fc1,  // zfs
      0xca451a4e,  // bcachefs
      0x3153464a,  // jfs
      0x52654973,  // reiserfs
      0x3434,      // nilfs
      0x72b6,      // jffs2
      0x24051905,  // ubifs
      0x4d44,      // fat
      0x2011bab0,  // exfat
      0x73717368,  // squashfs
      0xe0f5e1e2,  // erofs
  };
  struct statfs info {};
  if (statfs(path, &info) != 0) return notice::unreliable;
  const auto type = static_cast<uint32_t>(info.f_type);
  for (const uint32_t magic : local_file_systems) {
    if (type == magic) return notice::of_all;
  }
  return type == overlayfs ? notice::of_all_but_layers : notice::unreliable;
}

}  // namespace

// Resolves a path one name at a time, as the kernel would. Each inode is watched before it is
// examined, so that no change falls between the two.
class path_notifier::walk {
 public:
  walk(path_notifier& notifier, watched_path& path) : notifier_(notifier), path_(path) {}

  coverage run() {
    const size_t length = strlen(path_.watcher->path);
    if (length == 0 || length >= PATH_MAX) return coverage::blind;
    rest_ = rest_buffer_ + PATH_MAX - 1 - length;
    memcpy(rest_, path_.watcher->path, length + 1);
    begin_at(*rest_ == '/' ? '/' : '.');
    while (result_ != coverage::partial && step()) {
    }
    // A container's root is an overlay. Merely passing through it, to a volume, needs no polling.
    if (result_ == coverage::complete && is_on_overlay_) result_ = coverage::blind;
    return has_gap_ ? coverage::partial : result_;
  }

 private:
  static constexpr int most_links = 40;

  void begin_at(char root) {
    directory_[0] = root;
    directory_[1] = '\0';
    directory_length_ = 1;
    listen(self_events, itself);
    check_file_system();
  }

  // Watches what directory_ names. False if it does not exist, or on a failure.
  bool listen(uint32_t events, uint32_t selector) {
    const int wd = inotify_add_watch(notifier_.inotify_.get(), directory_,
                                     events | IN_DONT_FOLLOW | IN_MASK_ADD);
    if (wd < 0 && errno == ENOENT) return false;
    // inotify needs permission to read, which passing through a directory does not.
    was_denied_ = wd < 0 && errno == EACCES;
    has_gap_ |= was_denied_;
    if (was_denied_) return true;
    if (wd < 0 || !path_.listeners.reserve_more(2) || !notifier_.listeners_.reserve_more(2)) {
      if (wd >= 0 && !notifier_.listeners_.first(listener_key(wd, itself)))
        inotify_rm_watch(notifier_.inotify_.get(), wd);
      result_ = coverage::partial;
      return false;
    }
    if (selector != itself) add_listener(wd, selector);
    if (wd != last_wd_) add_listener(wd, itself);
    last_wd_ = wd;
    return true;
  }

  void add_listener(int wd, uint32_t selector) {
    path_.listeners.push_reserved(
        notifier_.listeners_.insert_reserved(listener_key(wd, selector), &path_));
  }

  void check_file_system() {
    if (result_ != coverage::complete) return;
    const notice given = notice_on(directory_);
    is_on_overlay_ = given == notice::of_all_but_layers;
    if (given == notice::unreliable) result_ = coverage::blind;
  }

  // Watches the parent of directory_, which is cut at `slash`, for events about that name.
  void listen_to_name(size_t slash, uint32_t events) {
    const uint32_t selector = name_selector(directory_ + slash + 1);
    directory_[slash] = '\0';
    if (!listen(events, selector)) result_ = coverage::partial;
    directory_[slash] = '/';
  }

  // An empty directory can be removed while a process is in it, and IN_DELETE_SELF waits for that
  // process to leave. Its parent is told at once.
  void listen_for_removal() {
    if (const char* slash = strrchr(directory_ + 1, '/'))
      listen_to_name(slash - directory_, IN_DELETE | IN_MOVED_TO);
  }

  // Goes past one name. False at the end.
  bool step() {
    rest_ += strspn(rest_, "/");
    const size_t length = strcspn(rest_, "/");
    if (length == 0) {
      // Setting only the modification time counts as IN_MODIFY.
      listen(IN_ATTRIB | IN_MODIFY | entry_events, any_entry);
      listen_for_removal();
      return false;
    }
    const size_t slash = directory_length_;
    if (slash + 1 + length >= PATH_MAX) return give_up();
    directory_[slash] = '/';
    memcpy(directory_ + slash + 1, rest_, length);
    directory_length_ += 1 + length;
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the sum was checked above.
    directory_[directory_length_] = '\0';
    rest_ += length;

    if (!listen(self_events, itself)) {
      if (result_ == coverage::partial) return false;
      listen_to_name(slash, IN_CREATE | IN_MOVED_TO);
      // It may have appeared before its parent was watched.
      if (!listen(self_events, itself)) {
        directory_[slash] = '\0';
        listen_for_removal();
        return false;
      }
    }
    if (was_denied_) listen_to_name(slash, IN_ATTRIB | entry_events);
    struct stat status {};
    if (lstat(directory_, &status) != 0) return give_up();
    if (!S_ISLNK(status.st_mode)) check_file_system();
    if (S_ISDIR(status.st_mode)) return true;
    // Being unlinked or replaced changes the link count, which is an attribute.
    const bool is_last = *rest_ == '\0';
    const int wd = last_wd_;
    if (!listen(is_last ? IN_ATTRIB | IN_MODIFY : IN_ATTRIB, itself) || wd != last_wd_)
      return give_up();
    return !is_last && S_ISLNK(status.st_mode) && follow_link(slash);
  }

  // Puts the link's target in front of the rest of the path.
  bool follow_link(size_t slash) {
    const auto room = static_cast<size_t>(rest_ - rest_buffer_);
    const ssize_t length = readlink(directory_, rest_buffer_, room);
    if (length <= 0 || static_cast<size_t>(length) == room || ++links_ > most_links)
      return give_up();
    rest_ -= length;
    memmove(rest_, rest_buffer_, length);
    directory_[directory_length_ = slash] = '\0';
    if (*rest_ == '/') begin_at('/');
    return true;
  }

  bool give_up() {
    result_ = coverage::partial;
    return false;
  }

  path_notifier& notifier_;
  watched_path& path_;
  coverage result_ = coverage::complete;
  bool is_on_overlay_ = false;
  // Whether the last inode could not be watched, and whether any could not.
  bool was_denied_ = false;
  bool has_gap_ = false;
  int last_wd_ = -1;
  int links_ = 0;
  // What is resolved so far, without links, and what is left, at the end of its buffer.
  size_t directory_length_ = 0;
  char* rest_ = nullptr;
  char directory_[PATH_MAX];
  char rest_buffer_[PATH_MAX];
};

void path_notifier::drop_first(watched_path& path, uint32_t count, bool tell_kernel) {
  if (count == 0) return;
  for (uint32_t index = 0; index < count; ++index) {
    const uint64_t key = listeners_.key(path.listeners[index]);
    listeners_.erase(path.listeners[index]);
    const auto wd = static_cast<int>(key >> 32);
    if (tell_kernel && key == listener_key(wd, itself) && !listeners_.first(key))
      inotify_rm_watch(inotify_.get(), wd);
  }
  path.listeners.set_size(path.listeners.size() - count);
  memmove(path.listeners.begin(), path.listeners.begin() + count,
          path.listeners.size() * sizeof(keyed_lists::handle));
}

coverage path_notifier::watch(loop& owner, watched_path& path, hidden_handler handler) {
  if (owner.flags & EVFLAG_NOINOTIFY) return coverage::blind;
  if (!inotify_.is_open() &&
      (kernel_state_is_stale(owner) ||
       inotify_.open(owner, inotify_init1(IN_CLOEXEC | IN_NONBLOCK), handler) != 0)) {
    return coverage::partial;
  }
  if (!inotify_.is_usable(owner)) return coverage::partial;
  // The new watches come first, so that those which are still needed are never removed.
  const uint32_t old_listeners = path.listeners.size();
  const coverage result = walk(*this, path).run();
  drop_first(path, old_listeners, true);
  return result;
}

// After a fork the watches are the parent's too.
void path_notifier::unwatch(loop& owner, watched_path& path) {
  drop_first(path, path.listeners.size(), inotify_.is_usable(owner));
}

watched_path* path_notifier::read_events(loop& owner, bool& overflowed) {
  watched_path* touched = nullptr;
  const auto touch = [&](int wd, uint32_t selector, bool rerouted) {
    for (keyed_lists::handle each = listeners_.first(listener_key(wd, selector)); each;
         each = listeners_.next(each)) {
      auto* path = static_cast<watched_path*>(listeners_.item(each));
      path->rerouted |= rerouted;
      if (path->touched) continue;
      path->touched = true;
      path->next_touched = touched;
      touched = path;
    }
  };
  if (!inotify_.is_usable(owner)) return nullptr;
  alignas(inotify_event) char buffer[4096];
  constexpr ssize_t largest_event = sizeof(inotify_event) + NAME_MAX + 1;
  ssize_t count = sizeof buffer;
  // A busy directory must not hold the loop. The rest keeps the descriptor readable.
  for (int reads = 0; reads < 16 && count + largest_event > static_cast<ssize_t>(sizeof buffer);
       ++reads) {
    count = read(inotify_.get(), buffer, sizeof buffer);
    for (ssize_t offset = 0; offset < count;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer + offset);
      offset += static_cast<ssize_t>(sizeof *event + event->len);
      overflowed |= (event->mask & IN_Q_OVERFLOW) != 0;
      if (event->len == 0) {
        touch(event->wd, itself, event->mask != IN_MODIFY);
      } else if (event->mask & (entry_events | IN_ATTRIB)) {
        if (event->mask & entry_events) touch(event->wd, any_entry, false);
        touch(event->wd, name_selector(event->name), true);
      }
    }
  }
  return touched;
}

}  // namespace evloom::core

#else

namespace evloom::core {

coverage path_notifier::watch(loop& /*owner*/, watched_path& /*path*/, hidden_handler /*handler*/) {
  return coverage::blind;
}
void path_notifier::unwatch(loop& /*owner*/, watched_path& /*path*/) {}
watched_path* path_notifier::read_events(loop& /*owner*/, bool& /*overflowed*/) { return nullptr; }

}  // namespace evloom::core

#endif
