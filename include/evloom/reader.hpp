// Lines, records and copying, over any stream.
#pragma once

#include <string_view>

#include "evloom/stream.hpp"
#include "evloom/task.hpp"

namespace evloom {

// Reads ahead from a stream, which must outlive it. Whatever has been received and not yet given
// out stays in the reader after an error or a cancellation, so a read can be tried again.
//
// The views that it gives are valid until the next read. One task reads at a time; another gets
// errc::busy.
class EVLOOM_API buffered_reader {
 public:
  // `limit` bounds a line, an exact count and read_to_end. Past it they give errc::too_long.
  template <readable_stream Stream>
  explicit buffered_reader(Stream& source, std::size_t limit = 65536) noexcept
      : source_(&source), read_source_(read_from<Stream>), limit_(limit) {}
  buffered_reader(const buffered_reader&) = delete;
  buffered_reader& operator=(const buffered_reader&) = delete;
  ~buffered_reader();

  // The next line, without its "\n" or "\r\n". The last line needs no ending.
  task<result<std::string_view>> read_line();
  // Gives errc::truncated if the stream ends after some of the bytes.
  task<result<std::string_view>> read_exactly(std::size_t count);
  task<result<std::string_view>> read_to_end();
  task<result<std::size_t>> read_some(mutable_buffer buffer);

  // For a parser of your own: read more, look at what there is, and drop what was used.
  task<result<void>> fill();
  std::string_view buffered() const noexcept { return {storage_ + begin_, end_ - begin_}; }
  void consume(std::size_t count) noexcept;

 private:
  template <class Stream>
  static task<result<std::size_t>> read_from(void* source, mutable_buffer buffer) {
    co_return co_await static_cast<Stream*>(source)->read_some(buffer);
  }

  void make_room();
  std::string_view take(std::size_t count) noexcept;

  void* source_;
  task<result<std::size_t>> (*read_source_)(void* source, mutable_buffer buffer);
  std::size_t limit_;
  char* storage_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool filling_ = false;
  bool filled_to_the_brim_ = false;
};

// Copies to the end of `from`, and gives the number of bytes. It does not close `to`. It takes a
// reader so that, after an error or a cancellation, exactly the unwritten bytes are left in it.
template <writable_stream Stream>
task<result<std::uint64_t>> copy(buffered_reader& from, Stream& to) {
  for (std::uint64_t total = 0;;) {
    if (from.buffered().empty()) {
      const result<void> filled = co_await from.fill();
      if (filled.error() == errc::end_of_stream) co_return total;
      if (!filled) co_return filled.error();
    }
    const result<std::size_t> written = co_await to.write_some(from.buffered());
    if (!written) co_return written.error();
    from.consume(*written);
    total += *written;
  }
}

}  // namespace evloom
