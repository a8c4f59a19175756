// The file that lets the store survive a crash.
//
// A record is a RESP array: SET key value expiry checksum, or DEL key checksum. It states an
// outcome, not a change, so replaying it does not depend on the time. The first is LOG 1 checksum.
#pragma once

#include <evloom/file.hpp>
#include <initializer_list>

#include "kv/store.hpp"

namespace kv {

class write_log {
 public:
  // Replays the file into `items`, and cuts off a torn last group. Throws for any other damage.
  // A log that is never opened keeps nothing, and is always synced.
  evloom::task<> open(std::string path, store& items);
  bool is_open() const noexcept { return file_.is_open(); }

  void record_set(std::string_view key, std::string_view value, moment expiry);
  void record_delete(std::string_view key);

  bool is_synced() const noexcept { return synced_size_ == size_; }
  // Waits until all that has been recorded so far is on the disk.
  evloom::task<> until_synced();

  // Writes and syncs whatever has gathered, until it is cancelled. Throws if the disk fails.
  evloom::task<> commit_groups();

 private:
  evloom::task<> replay(store& items);
  void record(std::initializer_list<std::string_view> words);

  std::string path_;
  evloom::file file_;
  std::string gathered_;
  // With the records that are not written yet.
  std::uint64_t size_ = 0;
  std::uint64_t synced_size_ = 0;
  evloom::event has_gathered_;
  evloom::event has_synced_;
};

}  // namespace kv
