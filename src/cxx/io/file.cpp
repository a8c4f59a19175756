#include "evloom/file.hpp"

#include "evloom/threads.hpp"
#include "io/requests.hpp"

namespace evloom {

using detail::descriptor_hold;
using detail::descriptor_state;
using detail::outcome;

task<result<file>> file::open(std::string path, open_mode mode, mode_t permissions) {
  if (path.find('\0') != std::string::npos) co_return std::errc::invalid_argument;
  detail::world& outside = detail::current_world();
  const auto open_now = [&] {
    return detail::own<file>(outside.open_file(path, mode, permissions));
  };
  for (detail::back_off pause;;) {
    result<file> made = co_await in_thread(open_now);
    if (made.error() != std::errc::resource_unavailable_try_again) co_return made;
    co_await pause.wait();
  }
}

result<file> file::adopt(int descriptor) noexcept {
  return detail::own<file>(detail::current_world().adopt_stream(descriptor));
}

task<result<std::size_t>> file::read_at(std::uint64_t offset, mutable_buffer buffer) {
  const descriptor_hold hold(state_);
  if (hold.closed()) co_return errc::closed;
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

task<result<void>> file::sync() {
  const descriptor_hold hold(state_);
  if (hold.closed()) co_return errc::closed;
  descriptor_state& state = *hold.state;
  // Anything else is refused at once.
  if (state.kind != detail::medium::file) co_return detail::as_status(state.home->sync(state));
  // A file is always readable, so this waits only for its turn.
  const result<void> turn = co_await until_readable();
  if (!turn) co_return turn;
  co_return detail::as_status(co_await in_thread([&state] { return state.home->sync(state); }));
}

result<void> file::seek(std::uint64_t offset) noexcept {
  if (!is_open()) return errc::closed;
  if (!state_->idle()) return errc::busy;
  return state_->home->seek(*state_, offset);
}

result<std::uint64_t> file::size() const noexcept {
  if (!is_open()) return errc::closed;
  return state_->home->size_of(*state_);
}

}  // namespace evloom
