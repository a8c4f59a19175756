// Paths and directories. Nothing here makes the loop wait for the disk. An operation that has
// reached the kernel may be too late to cancel, and then keeps its result.
//
// The namespace is not called `fs`, which many programs have as an alias of std::filesystem.
#pragma once

#include <memory>
#include <vector>

#include "evloom/file.hpp"
#include "evloom/time.hpp"

namespace evloom {
namespace detail {
class file_cache;
struct cache_entry;
}  // namespace detail

namespace file_system {

using type = detail::file_type;
using status = detail::file_status;

struct entry {
  std::string name;
  type kind = type::other;
};

// These two follow links.
EVLOOM_API task<result<status>> stat(std::string path);
EVLOOM_API task<result<void>> truncate(std::string path, std::uint64_t size);

// Replaces `to` in one step, if it exists.
EVLOOM_API task<result<void>> rename(std::string from, std::string to);
// A file, a link or an empty directory.
EVLOOM_API task<result<void>> remove(std::string path);

// Fails if the name is taken.
EVLOOM_API task<result<void>> make_directory(std::string path, mode_t permissions = 0777);
// Also makes missing parents, and succeeds if the directory is there already.
EVLOOM_API task<result<void>> make_directories(std::string path, mode_t permissions = 0777);
// Sorted by the bytes of the names, without "." and "..".
EVLOOM_API task<result<std::vector<entry>>> list(std::string path);
// Makes the names that were added to, renamed in or removed from a directory survive a crash.
EVLOOM_API task<result<void>> sync_directory(std::string path);

// Readers, and whoever looks after a crash, find all the old contents or all the new. On success
// the new are on the disk. `permissions` is for a file that is new; an existing one keeps its own.
// If it is cancelled, nothing has changed.
EVLOOM_API task<result<void>> replace(std::string path, const_buffer contents,
                                      mode_t permissions = 0666);

// Opens files by paths that cannot be trusted. Copies share one descriptor, on any threads.
class EVLOOM_API directory {
 public:
  directory() noexcept = default;
  static task<result<directory>> open(std::string path);

  // Opens a regular file for reading. A path that is absolute, or leaves the directory by ".." or
  // by a link, gives errc::outside_directory.
  task<result<file>> open_file(std::string path) const;

 private:
  friend detail::file_cache;

  std::shared_ptr<const detail::descriptor> handle_;
};

// A share in an open file. It stays valid when its cache drops the file or is destroyed. It and its
// copies belong to the cache's thread.
class EVLOOM_API cached_file {
 public:
  cached_file(const cached_file& other) noexcept;
  cached_file& operator=(cached_file other) noexcept {
    std::swap(entry_, other.entry_);
    return *this;
  }
  ~cached_file();

  // As it was when the file was opened.
  const status& stat() const noexcept;
  // All stat().size bytes of a file that is small enough to be kept in memory.
  std::optional<std::string_view> contents() const noexcept;
  // For read_at and send_file. Others share it, so do not close it or use its position.
  file& source() const noexcept;

 private:
  friend detail::file_cache;
  explicit cached_file(detail::cache_entry& entry) noexcept;

  detail::cache_entry* entry_;
};

struct cache_options {
  // What `open` gives was found at its path no longer than this before the call.
  duration fresh_for = std::chrono::seconds(1);
  std::size_t most_files = 256;
  // Larger files are kept open, but not in memory.
  std::size_t largest_contents = 16 << 10;
};

// Keeps the files of a directory open for the tasks of one loop, and closes them once they are
// stale. It does not keep the loop alive, and must outlive the calls of `open`.
class EVLOOM_API cache {
 public:
  explicit cache(directory root, const cache_options& options = {});
  cache(const cache&) = delete;
  cache& operator=(const cache&) = delete;
  ~cache();

  // As directory::open_file. A hit makes no system call and allocates nothing. Failures are not
  // remembered. `path` must last until the task has ended.
  task<result<cached_file>> open(std::string_view path);

 private:
  std::unique_ptr<detail::file_cache> state_;
};

}  // namespace file_system
}  // namespace evloom
