// Operations on paths and directories.
#include "io/paths.hpp"

namespace evloom {

task<result<file>> detail::open_beneath(std::shared_ptr<const descriptor> directory,
                                        std::string path, file_system::status* found) {
  if (directory == nullptr) co_return errc::closed;
  if (has_nul(path)) co_return std::errc::invalid_argument;
  const descriptor_state& root = *state_of(*directory);
  if (const std::error_code foreign = check_world(root, *loop_parts::current())) co_return foreign;
  file_system::status unwanted;
  const auto open_now = [&](disk access) {
    return own<file>(
        root.home->open_beneath(root, path, access, found != nullptr ? *found : unwanted));
  };
  co_return co_await from_cache_or_disk(open_now);
}

namespace file_system {
namespace {

using detail::as_status;
using detail::current_world;
using detail::disk;
using detail::has_nul;
using detail::world;

// Runs call(world, path) on the pool.
template <class Call>
task<std::invoke_result_t<Call, world&, const std::string&>> on_path(std::string path, Call call) {
  if (has_nul(path)) co_return std::errc::invalid_argument;
  co_return co_await in_thread(call, std::ref(current_world()), std::cref(path));
}

result<void> ensure_directory(world& outside, const std::string& path, mode_t permissions) {
  const result<void> made = as_status(outside.make_directory(path, permissions));
  if (made) return made;
  // A read-only file system or a sandbox may give its own error before EEXIST.
  const result<status> found = outside.stat(path, disk::may_wait);
  return found && found->kind == type::directory ? result<void>() : made;
}

result<void> ensure_directories(world& outside, const std::string& path, mode_t permissions) {
  const result<void> at_once = ensure_directory(outside, path, permissions);
  if (at_once.error() != std::errc::no_such_file_or_directory) return at_once;
  // The owner must be able to go on inside each parent.
  constexpr mode_t write_and_search = 0300;
  const std::size_t last = path.find_last_not_of('/');
  for (std::size_t end = path.find('/', 1); end < last; end = path.find('/', end + 1)) {
    const result<void> parent =
        ensure_directory(outside, path.substr(0, end), permissions | write_and_search);
    if (!parent) return parent;
  }
  return ensure_directory(outside, path, permissions);
}

}  // namespace

task<result<status>> stat(std::string path) {
  if (has_nul(path)) co_return std::errc::invalid_argument;
  world& outside = current_world();
  const auto stat_now = [&](disk access) { return outside.stat(path, access); };
  co_return co_await detail::from_cache_or_disk(stat_now);
}

task<result<void>> truncate(std::string path, std::uint64_t size) {
  return on_path(std::move(path), [size](world& outside, const std::string& name) {
    return as_status(outside.truncate(name, size));
  });
}

task<result<void>> rename(std::string from, std::string to) {
  if (has_nul(from) || has_nul(to)) co_return std::errc::invalid_argument;
  world& outside = current_world();
  co_return as_status(co_await in_thread([&] { return outside.rename(from, to); }));
}

task<result<void>> remove(std::string path) {
  return on_path(std::move(path), [](world& outside, const std::string& name) {
    return as_status(outside.remove(name));
  });
}

task<result<void>> make_directory(std::string path, mode_t permissions) {
  return on_path(std::move(path), [permissions](world& outside, const std::string& name) {
    return as_status(outside.make_directory(name, permissions));
  });
}

task<result<void>> make_directories(std::string path, mode_t permissions) {
  return on_path(std::move(path), [permissions](world& outside, const std::string& name) {
    return ensure_directories(outside, name, permissions);
  });
}

task<result<std::vector<entry>>> list(std::string path) {
  return on_path(std::move(path), [](world& outside, const std::string& name) {
    result<std::vector<entry>> found = outside.list(name);
    if (found) {
      std::sort(found->begin(), found->end(),
                [](const entry& left, const entry& right) { return left.name < right.name; });
    }
    return found;
  });
}

task<result<void>> sync_directory(std::string path) {
  return on_path(std::move(path), [](world& outside, const std::string& name) -> result<void> {
    const auto folder = detail::own<detail::descriptor>(outside.open_directory(name));
    if (!folder) return folder.error();
    return as_status(outside.sync(*state_of(*folder), detail::sync_of::everything));
  });
}

task<result<directory>> directory::open(std::string path) {
  return on_path(std::move(path), [](world& outside, const std::string& name) -> result<directory> {
    auto folder = detail::own<detail::descriptor>(outside.open_directory(name));
    if (!folder) return folder.error();
    directory made;
    made.handle_ = std::make_shared<const detail::descriptor>(std::move(*folder));
    return made;
  });
}

task<result<file>> directory::open_file(std::string path) const {
  return detail::open_beneath(handle_, std::move(path), nullptr);
}

}  // namespace file_system
}  // namespace evloom
