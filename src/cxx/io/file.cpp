#include "evloom/file.hpp"

#include "io/paths.hpp"

namespace evloom {

using detail::descriptor_hold;
using detail::descriptor_state;
using detail::outcome;

namespace {

task<result<void>> sync_in_turn(file& synced, detail::sync_of what) {
  const descriptor_hold hold(state_of(synced));
  if (hold.closed()) co_return errc::closed;
  descriptor_state& state = *hold.state;
  const auto sync_now = [&] { return detail::as_status(state.home->sync(state, what)); };
  // Anything else is refused at once.
  if (state.kind != detail::medium::file) co_return sync_now();
  // A file is always readable, so this waits only for its turn.
  const result<void> turn = co_await synced.until_readable();
  if (!turn) co_return turn;
  co_return co_await in_thread(sync_now);
}

}  // namespace

task<result<file>> file::open(std::string path, open_mode mode, mode_t permissions) {
  if (detail::has_nul(path)) co_return std::errc::invalid_argument;
  detail::world& outside = detail::current_world();
  const auto open_now = [&](detail::disk access) {
    return detail::own<file>(outside.open_file(path, mode, permissions, access));
  };
  co_return co_await detail::from_cache_or_disk(open_now);
}

result<file> file::adopt(int descriptor) noexcept {
  return detail::own<file>(detail::current_world().adopt_stream(descriptor));
}

task<result<std::size_t>> file::read_at(std::uint64_t offset, mutable_buffer buffer) {
  const descriptor_hold hold(state_);
  if (hold.closed()) co_return errc::closed;
  const std::error_code foreign = check_world(*hold.state, *detail::loop_parts::current());
  if (foreign) co_return foreign;
  std::size_t filled = 0;
  const auto read_rest = [&](detail::disk access) {
    const mutable_buffer rest(buffer.data() + filled, buffer.size() - filled);
    return hold.state->home->read_file(*hold.state, rest, offset + filled, access);
  };
  while (filled != buffer.size()) {
    outcome made = read_rest(detail::disk::cache_only);
    if (made == -EAGAIN) made = co_await in_thread(read_rest, detail::disk::may_wait);
    if (made <= 0 && filled != 0) break;
    if (made == 0) co_return errc::end_of_stream;
    if (made < 0) co_return detail::as_status(made).error();
    filled += static_cast<std::size_t>(made);
  }
  co_return filled;
}

task<result<void>> file::write_at(std::uint64_t offset, const_buffer buffer) {
  std::size_t written = 0;
  const auto write_rest = [&](descriptor_state& state) -> outcome {
    while (written != buffer.size()) {
      const const_buffer rest(buffer.data() + written, buffer.size() - written);
      const outcome made = state.home->write_file(state, rest, offset + written);
      if (made <= 0) return made < 0 ? made : -EIO;
      written += static_cast<std::size_t>(made);
    }
    return 0;
  };
  co_return (
      co_await detail::request(state_, detail::io_kind::other_writing, "write to", write_rest))
      .error();
}

task<result<void>> file::truncate(std::uint64_t size) {
  const auto cut = [size](descriptor_state& state) { return state.home->truncate(state, size); };
  co_return (co_await detail::request(state_, detail::io_kind::other_writing, "truncate", cut))
      .error();
}

task<result<void>> file::sync() { return sync_in_turn(*this, detail::sync_of::everything); }

task<result<void>> file::sync_data() { return sync_in_turn(*this, detail::sync_of::data); }

task<result<void>> file::close_checked() {
  if (!is_open()) co_return errc::closed;
  const auto nothing = [](descriptor_state&) { return outcome{0}; };
  if (!state_->idle()) {
    const result<std::size_t> turn =
        co_await detail::request(state_, detail::io_kind::other_writing, "close", nothing);
    if (!turn) co_return turn.error();
  }
  if (!is_open()) co_return errc::closed;
  if (!state_->idle() || state_->holds != 0) co_return errc::busy;
  const descriptor taken(std::exchange(state_, nullptr));
  descriptor_state& state = *state_of(taken);
  co_return detail::as_status(
      co_await in_thread([&state] { return state.home->close_checked(state); }));
}

result<void> file::seek(std::uint64_t offset) noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  if (!state_->idle()) return errc::busy;
  return state_->home->seek(*state_, offset);
}

result<std::uint64_t> file::size() const noexcept {
  const result<file_system::status> found = stat();
  if (!found) return found.error();
  return found->size;
}

result<file_system::status> file::stat() const noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  return state_->home->stat(*state_);
}

}  // namespace evloom
