#include "sim/disk/file_tree.hpp"

#include <set>

namespace evloom::detail::simulated {
namespace {

// Linux's NAME_MAX and PATH_MAX.
constexpr std::size_t longest_name = 255;
constexpr std::size_t longest_path = 4095;

inode_ref new_inode(file_system::type kind, mode_t permissions, std::uint64_t number) {
  constexpr mode_t usual_umask = 022;
  constexpr mode_t all_permissions = 07777;
  auto made = std::make_shared<inode>();
  made->status.kind = kind;
  made->status.permissions = permissions & all_permissions & ~usual_umask;
  made->status.inode = number;
  made->users = 1;
  return made;
}

}  // namespace

// The directories of some changes. Another change in one of them must keep its order with those.
// A move between directories keeps its order with every change: otherwise it could lead into a
// directory that was lost, or put a directory inside itself.
class file_tree::directory_set {
 public:
  void add(std::uint64_t number) { numbers_.insert(number); }

  void add(const change& each) {
    if (each.from.directory != nullptr) add(each.from.directory->status.inode);
    if (each.to.directory != nullptr) add(each.to.directory->status.inode);
    has_all_ |= each.crosses_directories();
  }

  bool empty() const noexcept { return numbers_.empty(); }
  bool meets(const change& each) const {
    return has_all_ || has(each.from.directory) || has(each.to.directory);
  }

 private:
  bool has(const inode_ref& directory) const {
    return directory != nullptr && numbers_.contains(directory->status.inode);
  }

  std::set<std::uint64_t> numbers_;
  bool has_all_ = false;
};

file_tree::file_tree() : root_(new_inode(file_system::type::directory, 0755, 1)) {}

// Until a move is durable, two directories may each hold the other.
file_tree::~file_tree() {
  for (const change& each : unsynced_) {
    if (each.to.directory != nullptr) each.to.directory->entries.clear();
  }
}

location file_tree::walk(const inode_ref& start, std::string_view path, bool confined) {
  if (path.empty()) return {ENOENT};
  if (path.size() > longest_path) return {ENAMETOOLONG};
  if (confined && path.starts_with('/')) return {EXDEV};
  location at{.found = start, .ends_in_slash = path.ends_with('/')};
  for (std::size_t begin = 0; (begin = path.find_first_not_of('/', begin)) != path.npos;) {
    if (at.found == nullptr) return {ENOENT};
    if (!at.found->is_directory()) return {ENOTDIR};
    at.name = path.substr(begin, path.find('/', begin) - begin);
    begin += at.name.size();
    if (at.name.size() > longest_name) {
      if (path.find_first_not_of('/', begin) != path.npos) return {ENAMETOOLONG};
      return {.error = ENAMETOOLONG, .name = at.name, .ends_in_slash = at.ends_in_slash};
    }
    if (at.has_own_name()) {
      at.ancestors.push_back(at.found);
      const auto entry = at.parent()->entries.find(at.name);
      at.found = entry != at.parent()->entries.end() ? entry->second : nullptr;
    } else if (at.name == ".." && !at.ancestors.empty()) {
      at.found = at.parent();
      at.ancestors.pop_back();
    } else if (at.name == ".." && confined) {
      return {EXDEV};
    }
  }
  return at;
}

void file_tree::carry_out(inode_ref subject, name_in from, name_in to) {
  if (from.directory != nullptr) from.directory->entries.erase(from.name);
  if (to.directory != nullptr) to.directory->entries[to.name] = subject;
  unsynced_.push_back({changes_made_++, std::move(subject), std::move(from), std::move(to)});
}

inode_ref file_tree::create(const location& where, file_system::type kind, mode_t permissions) {
  inode_ref made = new_inode(kind, permissions, ++inodes_made_);
  carry_out(made, {}, {where.parent(), where.name});
  return made;
}

void file_tree::remove(const location& where) {
  carry_out(where.found, {where.parent(), where.name}, {});
}

void file_tree::move(const location& from, const location& to) {
  carry_out(from.found, {from.parent(), from.name}, {to.parent(), to.name});
}

void file_tree::change::make_durable() const {
  if (from.directory != nullptr) from.directory->durable_entries.erase(from.name);
  if (to.directory != nullptr) to.directory->durable_entries[to.name] = subject;
}

bool file_tree::change::crosses_directories() const noexcept {
  return from.directory != nullptr && to.directory != nullptr && from.directory != to.directory;
}

std::string file_tree::change::describe() const {
  if (from.directory == nullptr) return "the creation of " + to.name;
  if (to.directory == nullptr) return "the removal of " + from.name;
  return "the renaming of " + from.name + " to " + to.name;
}

void file_tree::make_durable(const inode& directory, std::uint64_t mark) {
  directory_set synced;
  synced.add(directory.status.inode);
  std::vector<bool> is_needed(unsynced_.size());
  for (std::size_t index = unsynced_.size(); index-- != 0;) {
    is_needed[index] = unsynced_[index].number < mark && synced.meets(unsynced_[index]);
    if (is_needed[index]) synced.add(unsynced_[index]);
  }
  std::vector<change> rest;
  for (std::size_t index = 0; index != unsynced_.size(); ++index) {
    if (is_needed[index]) {
      unsynced_[index].make_durable();
    } else {
      rest.push_back(std::move(unsynced_[index]));
    }
  }
  unsynced_ = std::move(rest);
}

void file_tree::crash(dice& fate, const std::function<void(const std::string&)>& report) {
  directory_set stopped;
  const std::uint64_t odds = fate.one_in(2) ? 2 : unsynced_.size() + 1;
  for (const change& each : std::exchange(unsynced_, {})) {
    const bool must_go = stopped.meets(each) || (each.crosses_directories() && !stopped.empty());
    if (must_go || fate.one_in(odds)) {
      stopped.add(each);
      report(each.describe());
    } else {
      each.make_durable();
    }
  }
  root_->entries = root_->durable_entries;
  for_each([](const std::string&, inode& each) {
    each.entries = each.durable_entries;
    each.users = 1;
  });
}

void file_tree::for_each(const std::function<void(const std::string&, inode&)>& visit) const {
  std::vector<std::pair<std::string, inode*>> directories{{"", root_.get()}};
  for (std::size_t index = 0; index != directories.size(); ++index) {
    for (const auto& [name, each] : directories[index].second->entries) {
      std::string path = directories[index].first + '/' + name;
      visit(path, *each);
      if (each->is_directory()) directories.emplace_back(std::move(path), each.get());
    }
  }
}

}  // namespace evloom::detail::simulated
