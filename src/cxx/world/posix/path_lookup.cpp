#include "world/posix/path_lookup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "world/posix/posix_world.hpp"
#include "world/posix/spellings.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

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
      const int wanted = is_last ? flags : open_for_lookup | O_DIRECTORY | O_CLOEXEC;
      const outcome made =
          uninterrupted([&] { return ::openat(here(), name.c_str(), wanted | O_NOFOLLOW); });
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
    if (!is_refusal_of_link(-refusal) && refusal != -ENOTDIR) return refusal;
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
  // Linux's MAXSYMLINKS.
  int links_left_ = 40;
};

}  // namespace

outcome open_confined(int directory, const std::string& path, int flags, disk access) noexcept {
  const outcome made = open_confined_by_kernel(directory, path, flags, access);
  if (made != -EAGAIN || access == disk::cache_only) return made;
  try {
    return confined_walk(directory, path).open(flags);
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
}

}  // namespace evloom::detail
