#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "evloom/stream.hpp"
#include "evloom/task.hpp"

namespace evloom {

enum class open_mode {
  read,
  // Creates the file, or empties it.
  write,
  // Creates the file, or writes at its end.
  append,
  // Reads and writes; creates the file, or keeps its contents.
  update,
  // As `write`, but fails if the file exists.
  create_new,
};

// file_system.hpp gives these their names. That namespace is only for programs that ask for it.
namespace detail {

enum class file_type : std::uint8_t { file, directory, link, other };

struct file_status {
  file_type kind = file_type::other;
  // The twelve bits that chmod sets.
  mode_t permissions = 0;
  uid_t owner = 0;
  gid_t group = 0;
  std::uint64_t size = 0;
  std::chrono::system_clock::time_point modified{};
  // Together they tell one file from another.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
};

}  // namespace detail

// A stream that never makes the loop wait for the disk. Its operations run in order, from one
// position. One that has reached the kernel may be too late to cancel, and then keeps its result.
class EVLOOM_API file : public byte_stream {
 public:
  using byte_stream::byte_stream;

  // If it is cancelled, the file was not touched.
  static task<result<file>> open(std::string path, open_mode mode = open_mode::read,
                                 mode_t permissions = 0666);
  static result<file> adopt(int descriptor) noexcept;

  // Fills the buffer from `offset`, or as far as the file goes, and leaves the position alone. It
  // takes no turn, so several can run at once. Past the end it gives errc::end_of_stream.
  task<result<std::size_t>> read_at(std::uint64_t offset, mutable_buffer buffer);

  // These two take their turns, and leave the position alone. On a file that appends, write_at
  // gives std::errc::invalid_argument.
  task<result<void>> write_at(std::uint64_t offset, const_buffer buffer);
  task<result<void>> truncate(std::uint64_t size);

  // Waits until the writes that came before it are on the disk. Later ones go on meanwhile.
  task<result<void>> sync();
  // The same, without the times and whatever else is not needed to read the data back.
  task<result<void>> sync_data();

  // Waits for its turn, closes, and gives the error that some file systems keep until then. If any
  // other operation is in progress by then, it fails with errc::busy and leaves the file open.
  task<result<void>> close_checked();

  // Fails with errc::busy while an operation is in progress.
  result<void> seek(std::uint64_t offset) noexcept;
  result<std::uint64_t> size() const noexcept;
  result<detail::file_status> stat() const noexcept;
};

}  // namespace evloom
