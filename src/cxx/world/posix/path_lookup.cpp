#include "world/posix/path_lookup.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

// RESOLVE_CACHED, of Linux 5.12; openat2 itself came with 5.6.
constexpr std::uint64_t resolve_cached = 0x20;

outcome open_resolving(int directory, const std::string& path, int flags,
                       std::uint64_t resolve) noexcept {
  open_how how{};
  how.flags = static_cast<std::uint64_t>(flags);
  how.resolve = resolve;
  return outcome_of(
      TEMP_FAILURE_RETRY(::syscall(SYS_openat2, directory, path.c_str(), &how, sizeof how)));
}

// Any other error may come from an old kernel or a sandbox, and so is left to the slow way.
outcome if_certain(outcome made) noexcept { return made >= 0 || made == -ENOENT ? made : -EAGAIN; }

// RESOLVE_BENEATH by hand. The kernel is given one name at a time and follows no link, and ".."
// goes back to a directory that is still open, so no rename can lead the walk out.
class confined_walk {
 public:
  confined_walk(int root, std::string path) noexcept : root_(root), rest_(std::move(path)) {}
  confined_walk(const confined_walk&) = delete;
  confined_walk& operator=(const confined_walk&) = delete;
  ~confined_walk() {
    while (!entered_.empty()) leave();
  }

  outcome open(int flags) {
    if (rest_.empty()) return -ENOENT;
    if (rest_.size() >= PATH_MAX) return -ENAMETOOLONG;
    while (!rest_.starts_with('/')) {
      const bool is_last = rest_.find('/') == std::string::npos;
      const std::string name = take_name();
      if (name == "..") {
        if (entered_.empty()) break;
        leave();
        continue;
      }
      if (name == "." && !is_last) continue;
      entered_.reserve(entered_.size() + 1);
      const int wanted = is_last ? flags : O_PATH | O_DIRECTORY | O_CLOEXEC;
      const outcome made =
          outcome_of(TEMP_FAILURE_RETRY(::openat(here(), name.c_str(), wanted | O_NOFOLLOW)));
      if (made >= 0 && is_last) return made;
      if (made >= 0) {
        entered_.push_back(static_cast<int>(made));
      } else if (const outcome followed = follow(name, is_last, made); followed < 0) {
        return followed;
      }
    }
    return -EXDEV;
  }

 private:
  int here() const noexcept { return entered_.empty() ? root_ : entered_.back(); }

  void leave() noexcept {
    ::close(entered_.back());
    entered_.pop_back();
  }

  // A path that has run out names the directory that it has reached.
  std::string take_name() {
    std::string name = rest_.substr(0, rest_.find('/'));
    rest_.erase(0, rest_.find_first_not_of('/', name.size()));
    return name.empty() ? "." : name;
  }

  // Goes on with a link's text, or gives `refusal` if this is no link.
  outcome follow(const std::string& name, bool is_last, outcome refusal) {
    if (refusal != -ELOOP && refusal != -ENOTDIR) return refusal;
    std::string text(PATH_MAX, '\0');
    const ssize_t size = ::readlinkat(here(), name.c_str(), text.data(), text.size());
    if (size <= 0) return refusal;
    if (links_left_-- == 0) return -ELOOP;
    text.resize(static_cast<std::size_t>(size));
    rest_ = is_last ? text : text + '/' + rest_;
    return 0;
  }

  int root_;
  std::string rest_;
  std::vector<int> entered_;
  // The kernel's MAXSYMLINKS.
  int links_left_ = 40;
};

}  // namespace

outcome open_cached(const std::string& path, int flags) noexcept {
  return if_certain(open_resolving(AT_FDCWD, path, flags, resolve_cached));
}

outcome open_confined(int directory, const std::string& path, int flags, disk access) noexcept {
  constexpr std::uint64_t beneath = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS;
  if (access == disk::cache_only) {
    return if_certain(open_resolving(directory, path, flags, beneath | resolve_cached));
  }
  const outcome made = open_resolving(directory, path, flags, beneath);
  // The kernel gives up on a ".." with EAGAIN if anything on the machine is renamed meanwhile.
  if (made != -EAGAIN && made != -ENOSYS && made != -EPERM && made != -EINVAL) return made;
  try {
    return confined_walk(directory, path).open(flags);
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
}

}  // namespace evloom::detail
