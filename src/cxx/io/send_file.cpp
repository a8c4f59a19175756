#include "io/requests.hpp"

namespace evloom {
namespace {

using detail::descriptor_state;

// Below this, copying costs less than asking whether the range is cached and sending it.
constexpr std::size_t smallest_direct_bytes = 16 << 10;
constexpr std::size_t direct_piece_bytes = 2 << 20;
constexpr std::size_t copied_piece_bytes = 128 << 10;

// Adds to the caller's offset even if the task is cancelled.
class progress {
 public:
  explicit progress(std::uint64_t& offset) noexcept : offset_(offset) {}
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress() { offset_ += written; }

  std::size_t written = 0;

 private:
  std::uint64_t& offset_;
};

task<result<void>> copy_piece(file& source, std::uint64_t& offset, std::size_t count,
                              descriptor_state* sink) {
  const lowlevel::pooled_buffer block(count);
  const result<std::size_t> read = co_await source.read_at(offset, {block.data(), count});
  if (!read) co_return read.error() == errc::end_of_stream ? errc::truncated : read.error();
  progress sent(offset);
  co_return co_await detail::io_operation<void, detail::counted_write>(
      sink, detail::io_kind::write_all, block.data(), *read, sent.written);
}

task<result<void>> send_range(const detail::descriptor_hold& sink,
                              const detail::descriptor_hold& held, file& source,
                              std::uint64_t& offset, std::uint64_t count) {
  const std::uint64_t end = offset + std::min(count, UINT64_MAX - offset);
  for (bool direct = true; offset != end;) {
    if (sink.closed() || held.closed()) co_return errc::closed;
    const std::size_t piece = std::min<std::uint64_t>(end - offset, direct_piece_bytes);
    detail::world& outside = *sink.state->home;
    if (!direct || piece < smallest_direct_bytes ||
        !outside.can_send_file(*held.state, offset, piece, *sink.state)) {
      const result<void> copied =
          co_await copy_piece(source, offset, std::min(piece, copied_piece_bytes), sink.state);
      if (!copied) co_return copied;
      continue;
    }
    const auto send = [&](descriptor_state& socket) {
      return outside.send_file(*held.state, offset, piece, socket);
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

}  // namespace

task<result<void>> connection::send_file(file& source, std::uint64_t& offset, std::uint64_t count) {
  return send_file({}, source, offset, count);
}

task<result<void>> connection::send_file(const_buffer head, file& source, std::uint64_t& offset,
                                         std::uint64_t count) {
  const auto write = [&head, count](descriptor_state& socket) {
    return count != 0 ? socket.home->write_head(socket, head)
                      : socket.home->write(socket, {&head, 1}, 0);
  };
  const detail::descriptor_hold sink(state_);
  const detail::descriptor_hold held(state_of(source));
  while (head.size() != 0) {
    const result<std::size_t> sent =
        co_await detail::request(sink.state, detail::io_kind::other_writing, "write to", write);
    if (!sent) co_return sent.error();
    head = {head.data() + *sent, head.size() - *sent};
  }
  co_return co_await send_range(sink, held, source, offset, count);
}

}  // namespace evloom
