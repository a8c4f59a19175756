#include "io/requests.hpp"

namespace evloom {
namespace {

using detail::descriptor_hold;
using detail::descriptor_state;

constexpr std::size_t direct_piece_bytes = 2 << 20;
constexpr std::size_t copied_piece_bytes = 128 << 10;

// Adds what went of the file to the caller's offset, even if the task is cancelled.
class progress {
 public:
  progress(std::uint64_t& offset, std::size_t head_bytes) noexcept
      : offset_(offset), head_bytes_(head_bytes) {}
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress() { offset_ += written - std::min(written, head_bytes_); }

  std::size_t written = 0;

 private:
  std::uint64_t& offset_;
  std::size_t head_bytes_;
};

// The head goes even if the file gives nothing.
task<result<void>> copy_piece(const_buffer head, file& source, std::uint64_t& offset,
                              std::size_t count, descriptor_state* sink) {
  const lowlevel::pooled_buffer block(count);
  result<std::size_t> read = 0;
  if (count != 0) read = co_await source.read_at(offset, {block.data(), count});
  const std::array parts{head, const_buffer(block.data(), read.value_or(0))};
  progress sent(offset, head.size());
  const result<void> written = co_await detail::io_operation<void, detail::counted_write>(
      sink, detail::io_kind::write_gathered, parts.data(), parts.size(), sent.written);
  if (!written) co_return written;
  co_return read.error() == errc::end_of_stream ? errc::truncated : read.error();
}

// The kernel holds the head back for the file's bytes, so nothing may come between the two calls.
detail::outcome send_piece(const_buffer& head, const descriptor_hold& file, std::uint64_t offset,
                           std::size_t count, descriptor_state& socket) noexcept {
  while (head.size() != 0) {
    const detail::outcome made = socket.home->write_head(socket, head);
    if (made < 0) return made;
    head = {head.data() + made, head.size() - static_cast<std::size_t>(made)};
  }
  return socket.home->send_file(*file.state, offset, count, socket);
}

}  // namespace

task<result<void>> connection::send_file(file& source, std::uint64_t& offset, std::uint64_t count) {
  return send_file({}, source, offset, count);
}

task<result<void>> connection::send_file(const_buffer head, file& source, std::uint64_t& offset,
                                         std::uint64_t count) {
  const descriptor_hold sink(state_);
  const descriptor_hold held(state_of(source));
  const std::uint64_t end = offset + std::min(count, UINT64_MAX - offset);
  for (bool direct = true; offset != end || head.size() != 0;) {
    if (sink.closed() || (held.closed() && head.size() == 0)) co_return errc::closed;
    const std::size_t piece =
        held.closed() ? 0 : std::min<std::uint64_t>(end - offset, direct_piece_bytes);
    if (!direct || piece < detail::bulk_bytes ||
        !sink.state->home->can_send_file(*held.state, offset, piece, *sink.state)) {
      const result<void> copied = co_await copy_piece(
          head, source, offset, std::min(piece, copied_piece_bytes), sink.state);
      if (!copied) co_return copied;
      head = {};
      continue;
    }
    const auto send = [&](descriptor_state& socket) {
      return send_piece(head, held, offset, piece, socket);
    };
    const result<std::size_t> sent = co_await detail::request(
        sink.state, detail::io_kind::other_writing, "send a file to", send);
    offset += sent.value_or(0);
    // Copying finds out whether the file has ended, or whether only this call is refused.
    direct = sent.value_or(0) != 0;
    if (!sent && !detail::is_unsupported(sent.error())) co_return sent.error();
    // A fast peer must not have the loop to itself.
    if (offset != end) co_await yield();
  }
  co_return result<void>();
}

}  // namespace evloom
