// The names on a disk. A change to a directory is durable only once that directory has been synced.
// A crash keeps the changes of each directory in order, and keeps or loses a rename whole.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "sim/disk/file_contents.hpp"
#include "world/seam.hpp"

namespace evloom::detail::simulated {

struct inode;
using inode_ref = std::shared_ptr<inode>;

struct inode {
  bool is_directory() const noexcept { return status.kind == file_system::type::directory; }

  // Without the size.
  file_system::status status;
  file_contents contents{};
  std::map<std::string, inode_ref> entries{};
  std::map<std::string, inode_ref> durable_entries{};
  // Its name and its descriptors. It takes up space while it has any.
  int users = 0;
};

// Where a path leads.
struct location {
  bool has_own_name() const noexcept { return !name.empty() && name != "." && name != ".."; }
  bool has_directory() const noexcept { return error == 0 || !name.empty(); }
  const inode_ref& parent() const noexcept { return ancestors.back(); }

  // An errno, if not even the last directory was found, or if the last name is too long.
  int error = 0;
  std::vector<inode_ref> ancestors{};
  std::string name{};
  // Null if the name is free.
  inode_ref found{};
  bool ends_in_slash = false;
};

class file_tree {
 public:
  file_tree();
  file_tree(const file_tree&) = delete;
  file_tree& operator=(const file_tree&) = delete;
  ~file_tree();

  // Relative paths begin at the root too.
  location locate(std::string_view path) const { return walk(root_, path, false); }
  // EXDEV if the path leaves the directory.
  static location locate_beneath(const inode_ref& directory, std::string_view path) {
    return walk(directory, path, true);
  }

  inode_ref create(const location& where, file_system::type kind, mode_t permissions);
  void remove(const location& where);
  void move(const location& from, const location& to);

  // Stands for all changes so far.
  std::uint64_t mark() const noexcept { return changes_made_; }
  void make_durable(const inode& directory, std::uint64_t mark);
  // Calls report(change) for each change that is lost.
  void crash(dice& fate, const std::function<void(const std::string&)>& report);

  // Everything below the root, in the order of the names.
  void for_each(const std::function<void(const std::string& path, inode&)>& visit) const;

 private:
  struct name_in {
    inode_ref directory;
    std::string name;
  };

  // Either end may be without a directory.
  struct change {
    bool crosses_directories() const noexcept;
    std::string describe() const;
    void make_durable() const;

    std::uint64_t number;
    inode_ref subject;
    name_in from;
    name_in to;
  };

  class directory_set;

  static location walk(const inode_ref& start, std::string_view path, bool confined);
  void carry_out(inode_ref subject, name_in from, name_in to);

  inode_ref root_;
  std::vector<change> unsynced_;
  std::uint64_t changes_made_ = 0;
  std::uint64_t inodes_made_ = 1;
};

}  // namespace evloom::detail::simulated
