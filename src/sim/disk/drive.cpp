#include "sim/disk/drive.hpp"

namespace evloom::detail::simulated {
namespace {

using file_system::type;

constexpr ticks slow_disk_factor = 50;
constexpr double failing_disk_error_rate = 0.3;

// For a path that must lead to something.
int error_in(const location& where) noexcept {
  if (where.error != 0) return where.error;
  if (where.found == nullptr) return ENOENT;
  return where.ends_in_slash && !where.found->is_directory() ? ENOTDIR : 0;
}

bool is_below(const location& where, const inode_ref& ancestor) noexcept {
  return std::find(where.ancestors.begin(), where.ancestors.end(), ancestor) !=
         where.ancestors.end();
}

// In the order of do_renameat2 and vfs_rename.
int error_in_renaming(const location& from, const location& to) noexcept {
  if (!from.has_directory()) return from.error;
  if (!to.has_directory()) return to.error;
  if (!from.has_own_name() || !to.has_own_name()) return EBUSY;
  if (from.found == nullptr) return from.error != 0 ? from.error : ENOENT;
  if (to.error != 0) return to.error;
  const bool moves_directory = from.found->is_directory();
  if (!moves_directory && (from.ends_in_slash || to.ends_in_slash)) return ENOTDIR;
  if (is_below(to, from.found)) return EINVAL;
  if (to.found == nullptr || to.found == from.found) return 0;
  if (is_below(from, to.found)) return ENOTEMPTY;
  if (moves_directory != to.found->is_directory()) return moves_directory ? ENOTDIR : EISDIR;
  return to.found->entries.empty() ? 0 : ENOTEMPTY;
}

}  // namespace

drive::drive(history& events, std::uint32_t host, dice fate, clock wall_now)
    : events_(events), host_(host), fate_(fate), wall_now_(std::move(wall_now)) {}

ticks drive::charge(duration latency) noexcept {
  const ticks usual = to_ticks(trouble.slow != 0 ? latency * slow_disk_factor : latency);
  const ticks time = usual / 2 + fate_.up_to(usual);
  bill_.time = std::min(bill_.time + time, never);
  return time;
}

bool drive::fails(const std::string& what) {
  const double rate = std::max(settings.error_rate, trouble.failing ? failing_disk_error_rate : 0);
  if (!fate_.chance(rate)) return false;
  events_.tell(host_, "I/O error in " + what);
  return true;
}

std::uint64_t drive::room() const noexcept {
  return trouble.full != 0 ? 0 : settings.capacity - std::min(used_bytes_, settings.capacity);
}

void drive::touch(inode& subject) {
  subject.status.modified = wall_now_();
  changed.set();
  changed.reset();
}

void drive::release(inode& subject) noexcept {
  if (--subject.users == 0) used_bytes_ -= subject.contents.bytes().size();
}

location drive::locate(const std::string& path) {
  charge(settings.latency);
  return tree_.locate(path);
}

inode_ref drive::create(const location& where, type kind, mode_t permissions) {
  inode_ref made = tree_.create(where, kind, permissions);
  touch(*made);
  touch(*where.parent());
  return made;
}

file_system::status drive::describe(const inode& subject) noexcept {
  file_system::status status = subject.status;
  status.size = subject.contents.bytes().size();
  return status;
}

result<inode_ref> drive::find(const std::string& path) {
  const location where = locate(path);
  if (const int error = error_in(where)) return system_error_code(error);
  return where.found;
}

opened_file drive::open(const std::string& path, open_mode mode, mode_t permissions) {
  location where = locate(path);
  if (where.has_directory() && mode != open_mode::read) {
    if (where.ends_in_slash && where.has_own_name()) return system_error_code(EISDIR);
    if (where.found != nullptr && mode == open_mode::create_new) return system_error_code(EEXIST);
    if (where.found == nullptr && where.error == 0) {
      if (room() == 0) return system_error_code(ENOSPC);
      where.found = create(where, type::file, permissions);
      events_.tell(host_, "creates " + path);
    }
  }
  if (const int error = error_in(where)) return system_error_code(error);
  if (where.found->is_directory()) return system_error_code(EISDIR);
  if (where.found->status.kind != type::file) return system_error_code(ENXIO);
  if (mode == open_mode::write && !where.found->contents.bytes().empty()) {
    resize(*where.found, path, 0);
  }
  return std::make_shared<disk_file>(*this, where.found, path, mode);
}

opened_file drive::open_beneath(const inode_ref& directory, const std::string& path) {
  charge(settings.latency);
  const location where = file_tree::locate_beneath(directory, path);
  if (where.error == EXDEV) return errc::outside_directory;
  if (const int error = error_in(where)) return system_error_code(error);
  if (where.found->is_directory()) return system_error_code(EISDIR);
  if (where.found->status.kind != type::file) return errc::not_a_regular_file;
  return std::make_shared<disk_file>(*this, where.found, path, open_mode::read);
}

opened_file drive::open_directory(const std::string& path) {
  const result<inode_ref> found = find(path);
  if (!found) return found.error();
  if (!(*found)->is_directory()) return system_error_code(ENOTDIR);
  return std::make_shared<disk_file>(*this, *found, path, open_mode::read);
}

outcome drive::write(inode& subject, const std::string& path, std::uint64_t offset,
                     std::string_view bytes) {
  charge(settings.latency);
  if (fails("writing " + path)) return -EIO;
  const std::uint64_t old_size = subject.contents.bytes().size();
  if (offset >= old_size + room()) {
    events_.tell(host_, "no space for writing " + path);
    return -ENOSPC;
  }
  bytes = bytes.substr(0, old_size + room() - offset);
  subject.contents.write(offset, bytes);
  used_bytes_ += subject.contents.bytes().size() - old_size;
  events_.tell(
      host_,
      "writes " + count_of(bytes.size(), "byte") + " at " + std::to_string(offset) + " of " + path,
      bytes);
  touch(subject);
  return static_cast<outcome>(bytes.size());
}

outcome drive::resize(inode& subject, const std::string& path, std::uint64_t size) {
  charge(settings.latency);
  const std::uint64_t old_size = subject.contents.bytes().size();
  if (size > old_size + room()) return -ENOSPC;
  subject.contents.resize(size);
  used_bytes_ += size - old_size;
  events_.tell(host_, "truncates " + path + " to " + count_of(size, "byte"));
  touch(subject);
  return 0;
}

outcome drive::truncate(const std::string& path, std::uint64_t size) {
  if (size > INT64_MAX) return -EFBIG;
  const result<inode_ref> found = find(path);
  if (!found) return -found.error().value();
  if ((*found)->status.kind != type::file) return (*found)->is_directory() ? -EISDIR : -EINVAL;
  return resize(**found, path, size);
}

outcome drive::sync(const inode_ref& subject, const std::string& path) {
  const ticks time = charge(settings.sync_latency);
  if (fails("syncing " + path)) {
    if (fate_.one_in(2)) subject->contents.forget_changes();
    return -EIO;
  }
  const std::uint64_t mark = subject->is_directory() ? tree_.mark() : subject->contents.mark();
  bill_.syncs.push_back({subject, mark, path});
  if (trouble.on_next_sync) std::exchange(trouble.on_next_sync, nullptr)(time);
  return 0;
}

void drive::settle(const disk_bill& paid) {
  for (const disk_bill::sync& each : paid.syncs) {
    if (each.subject->is_directory()) {
      tree_.make_durable(*each.subject, each.mark);
    } else {
      each.subject->contents.make_durable(each.mark);
    }
    events_.tell(host_, "has synced " + each.path);
  }
}

outcome drive::rename(const std::string& from, const std::string& to) {
  const location source = locate(from);
  const location target = tree_.locate(to);
  if (const int error = error_in_renaming(source, target)) return -error;
  if (source.found == target.found) return 0;
  tree_.move(source, target);
  if (target.found != nullptr) release(*target.found);
  events_.tell(host_, "renames " + from + " to " + to);
  touch(*source.parent());
  touch(*target.parent());
  return 0;
}

outcome drive::remove(const std::string& path) {
  const location where = locate(path);
  if (const int error = error_in(where)) return -error;
  if (where.name.empty()) return -EBUSY;
  if (where.name == ".") return -EINVAL;
  if (where.name == ".." || !where.found->entries.empty()) return -ENOTEMPTY;
  tree_.remove(where);
  release(*where.found);
  events_.tell(host_, "removes " + path);
  touch(*where.parent());
  return 0;
}

outcome drive::make_directory(const std::string& path, mode_t permissions) {
  const location where = locate(path);
  if (where.error != 0) return -where.error;
  if (where.found != nullptr) return -EEXIST;
  if (room() == 0) return -ENOSPC;
  create(where, type::directory, permissions);
  events_.tell(host_, "makes the directory " + path);
  return 0;
}

result<inode_ref> drive::make_socket(const std::string& path) {
  const location where = tree_.locate(path);
  if (where.error != 0) return system_error_code(where.error);
  if (where.found != nullptr && where.found->status.kind != type::other) {
    return system_error_code(EADDRINUSE);
  }
  if (where.ends_in_slash) return system_error_code(ENOENT);
  return create(where, type::other, 0777);
}

result<void> drive::plant(const std::string& path, std::string_view contents) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    location where = tree_.locate(path.substr(0, end));
    if (where.error != 0) return system_error_code(where.error);
    const bool is_last = end == std::string::npos;
    if (where.found == nullptr) {
      where.found = create(where, is_last ? type::file : type::directory, is_last ? 0666 : 0777);
    }
    if (where.has_own_name()) tree_.make_durable(*where.parent(), tree_.mark());
    if (!is_last) continue;
    if (where.found->status.kind != type::file) return errc::not_a_regular_file;
    file_contents& planted = where.found->contents;
    used_bytes_ += contents.size() - planted.bytes().size();
    planted.resize(0);
    planted.write(0, contents);
    planted.make_durable(planted.mark());
    touch(*where.found);
  }
  return {};
}

result<std::string> drive::peek(const std::string& path) const {
  const location where = tree_.locate(path);
  if (const int error = error_in(where)) return system_error_code(error);
  if (where.found->status.kind != type::file) return errc::not_a_regular_file;
  return where.found->contents.bytes();
}

void drive::crash() {
  tree_.crash(fate_, [&](const std::string& lost) { events_.tell(host_, "loses " + lost); });
  used_bytes_ = 0;
  tree_.for_each([&](const std::string& path, inode& each) {
    if (const char* const verdict = each.contents.crash(fate_, settings)) {
      events_.tell(host_, path + ' ' + verdict);
    }
    used_bytes_ += each.contents.bytes().size();
  });
}

}  // namespace evloom::detail::simulated
