// Nothing is ever in the cache, so every call that could wait goes by the engine.
#include "sim/host/host_world.hpp"

namespace evloom::detail::simulated {
namespace {

constexpr std::errc not_cached = std::errc::resource_unavailable_try_again;

}  // namespace

opened host_world::own_file(const opened_file& made) noexcept {
  if (!made) return made.error();
  return own(*made, medium::file);
}

opened host_world::open_file(const std::string& path, open_mode mode, mode_t permissions,
                             disk access) noexcept {
  if (access == disk::cache_only) return not_cached;
  return reach([&] { return own_file(kernel().disk.open(path, mode, permissions)); });
}

opened host_world::open_beneath(const descriptor_state& directory, const std::string& path,
                                disk access, file_system::status& found) noexcept {
  if (access == disk::cache_only) return not_cached;
  return with<disk_file>(directory, [&](disk_file& root) {
    const opened_file made = kernel().disk.open_beneath(root.subject, path);
    if (made) found = drive::describe(*(*made)->subject);
    return own_file(made);
  });
}

opened host_world::open_directory(const std::string& path) noexcept {
  return reach([&] { return own_file(kernel().disk.open_directory(path)); });
}

outcome host_world::read_file(descriptor_state& state, mutable_buffer buffer,
                              std::optional<std::uint64_t> offset, disk access) noexcept {
  if (access == disk::cache_only) return -EAGAIN;
  return with<disk_file>(
      state, [&](disk_file& it) { return offset ? it.read_at(*offset, buffer) : it.read(buffer); });
}

result<void> host_world::seek(descriptor_state& state, std::uint64_t offset) noexcept {
  if (offset > INT64_MAX) return std::errc::value_too_large;
  return with<disk_file>(state, [&](disk_file& it) {
    it.position = offset;
    return result<void>();
  });
}

result<file_system::status> host_world::stat(descriptor_state& state) noexcept {
  return with<disk_file>(state, [](disk_file& it) -> result<file_system::status> {
    return drive::describe(*it.subject);
  });
}

outcome host_world::write_file(descriptor_state& state, const_buffer buffer,
                               std::uint64_t offset) noexcept {
  return with<disk_file>(state,
                         [&](disk_file& it) { return it.write_at(offset, as_text(buffer)); });
}

outcome host_world::truncate(descriptor_state& state, std::uint64_t size) noexcept {
  return with<disk_file>(state, [&](disk_file& it) { return it.truncate(size); });
}

outcome host_world::sync(descriptor_state& state, sync_of /*what*/) noexcept {
  return with<disk_file>(state, [](disk_file& it) { return it.sync(); });
}

outcome host_world::copy_access(descriptor_state& state, const file_system::status& from) noexcept {
  return with<disk_file>(state, [&](disk_file& it) {
    it.subject->status.permissions = from.permissions;
    return outcome{0};
  });
}

outcome host_world::close_checked(descriptor_state& state) noexcept {
  close(state);
  return 0;
}

outcome host_world::write_head(descriptor_state& state, const_buffer head) noexcept {
  return write(state, {&head, 1}, 0);
}

bool host_world::can_send_file(descriptor_state& /*file*/, std::uint64_t /*offset*/,
                               std::size_t /*count*/, descriptor_state& /*sink*/) noexcept {
  return false;
}

outcome host_world::send_file(descriptor_state& /*file*/, std::uint64_t /*offset*/,
                              std::size_t /*count*/, descriptor_state& /*sink*/) noexcept {
  return -ENOTSUP;
}

result<file_system::status> host_world::stat(const std::string& path, disk access) noexcept {
  if (access == disk::cache_only) return not_cached;
  return reach([&]() -> result<file_system::status> {
    const result<inode_ref> found = kernel().disk.find(path);
    if (!found) return found.error();
    return drive::describe(**found);
  });
}

outcome host_world::truncate(const std::string& path, std::uint64_t size) noexcept {
  return reach([&] { return kernel().disk.truncate(path, size); });
}

outcome host_world::rename(const std::string& from, const std::string& to) noexcept {
  return reach([&] { return kernel().disk.rename(from, to); });
}

outcome host_world::remove(const std::string& path) noexcept {
  return reach([&] { return kernel().disk.remove(path); });
}

outcome host_world::make_directory(const std::string& path, mode_t permissions) noexcept {
  return reach([&] { return kernel().disk.make_directory(path, permissions); });
}

result<std::vector<file_system::entry>> host_world::list(const std::string& path) {
  return reach([&]() -> result<std::vector<file_system::entry>> {
    const opened_file folder = kernel().disk.open_directory(path);
    if (!folder) return folder.error();
    std::vector<file_system::entry> all;
    for (const auto& [name, each] : (*folder)->subject->entries) {
      all.push_back({name, each->status.kind});
    }
    return all;
  });
}

task<result<void>> host_world::wait_for_change(const std::string& path) {
  const auto look = [&] {
    const file_system::status now = stat(path, disk::may_wait).value_or({});
    return std::tuple(now.inode, now.size, now.modified, now.permissions);
  };
  const auto before = look();
  while (owner_ != nullptr && look() == before) co_await kernel().disk.changed.wait();
  co_return result<void>();
}

}  // namespace evloom::detail::simulated
