// A host's disk, with Linux's answers. Each call takes effect at once and adds to a bill, which the
// engine turns into a delay. A sync is the exception: it counts only when its bill is settled.
#pragma once

#include "evloom/sync.hpp"
#include "sim/base/history.hpp"
#include "sim/base/resource.hpp"
#include "sim/disk/file_tree.hpp"

namespace evloom::detail::simulated {

class drive;

struct disk_bill {
  struct sync {
    inode_ref subject;
    std::uint64_t mark;
    std::string path;
  };

  ticks time = 0;
  std::vector<sync> syncs;
};

// What exploring does to a disk. These count the faults in force.
struct disk_trouble {
  int slow = 0;
  int full = 0;
  int failing = 0;
  // Called once, as the next sync begins, with the time that it will take.
  std::function<void(ticks)> on_next_sync;
};

class disk_file final : public resource {
 public:
  disk_file(drive& owner, inode_ref subject, std::string path, open_mode mode) noexcept;
  ~disk_file() override;

  outcome read(mutable_buffer buffer) override;
  outcome write(std::span<const const_buffer> parts, std::size_t skipped) override;
  outcome read_at(std::uint64_t offset, mutable_buffer buffer);
  outcome write_at(std::uint64_t offset, std::string_view bytes);
  outcome truncate(std::uint64_t size);
  outcome sync();

  const inode_ref subject;
  std::uint64_t position = 0;

 private:
  drive& drive_;
  std::string path_;
  open_mode mode_;
};

using opened_file = result<std::shared_ptr<disk_file>>;

class drive {
 public:
  using clock = std::function<std::chrono::system_clock::time_point()>;

  drive(history& events, std::uint32_t host, dice fate, clock wall_now);

  opened_file open(const std::string& path, open_mode mode, mode_t permissions);
  opened_file open_beneath(const inode_ref& directory, const std::string& path);
  opened_file open_directory(const std::string& path);
  result<inode_ref> find(const std::string& path);
  outcome truncate(const std::string& path, std::uint64_t size);
  outcome rename(const std::string& from, const std::string& to);
  outcome remove(const std::string& path);
  outcome make_directory(const std::string& path, mode_t permissions);
  // Replaces the file of another socket.
  result<inode_ref> make_socket(const std::string& path);
  static file_system::status describe(const inode& subject) noexcept;

  // These two are free of charge. The first makes a durable file, and its directories.
  result<void> plant(const std::string& path, std::string_view contents);
  result<std::string> peek(const std::string& path) const;

  disk_bill take_bill() noexcept { return std::exchange(bill_, {}); }
  void settle(const disk_bill& paid);
  // No file may be open.
  void crash();

  sim::disk_options settings;
  disk_trouble trouble;
  // Pulsed at each change.
  event changed;

 private:
  friend disk_file;

  ticks charge(duration latency) noexcept;
  bool fails(const std::string& what);
  std::uint64_t room() const noexcept;
  location locate(const std::string& path);
  inode_ref create(const location& where, file_system::type kind, mode_t permissions);
  outcome write(inode& subject, const std::string& path, std::uint64_t offset,
                std::string_view bytes);
  outcome resize(inode& subject, const std::string& path, std::uint64_t size);
  outcome sync(const inode_ref& subject, const std::string& path);
  void touch(inode& subject);
  void release(inode& subject) noexcept;

  history& events_;
  std::uint32_t host_;
  dice fate_;
  clock wall_now_;
  file_tree tree_;
  std::uint64_t used_bytes_ = 0;
  disk_bill bill_;
};

}  // namespace evloom::detail::simulated
