#pragma once

#include <sys/types.h>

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

  // Waits until the writes that came before it are on the disk. Later ones go on meanwhile.
  task<result<void>> sync();

  // Fails with errc::busy while an operation is in progress.
  result<void> seek(std::uint64_t offset) noexcept;
  result<std::uint64_t> size() const noexcept;
};

}  // namespace evloom
