#include "io/sockets.hpp"

namespace evloom {

using detail::descriptor_state;

result<connection> connection::adopt(int descriptor) noexcept {
  return detail::own<connection>(
      detail::current_world().adopt_socket(descriptor, detail::medium::socket));
}

result<std::pair<connection, connection>> make_connection_pair() noexcept {
  const detail::opened_pair ends = detail::current_world().open_socket_pair();
  if (!ends) return ends.error();
  return std::pair(connection((*ends)[0]), connection((*ends)[1]));
}

result<void> connection::shutdown_write() noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  if (state_->first[descriptor_state::writing] != nullptr) return errc::busy;
  return detail::as_status(state_->home->shutdown_write(*state_));
}

task<result<void>> connection::finish_writing() {
  const auto shut = [](descriptor_state& socket) { return socket.home->shutdown_write(socket); };
  const result<std::size_t> done =
      co_await detail::request(state_, detail::io_kind::other_writing, "shut down", shut);
  co_return done.error();
}

void connection::read_ahead() noexcept {
  if (is_open()) state_->takes_ahead = true;
}

void connection::reset() noexcept {
  const linger at_once{1, 0};
  if (!detail::check_usable(state_)) {
    (void)state_->home->set_option(*state_, SOL_SOCKET, SO_LINGER, {&at_once, sizeof at_once});
  }
  close();
}

result<address> connection::local_address() const noexcept {
  return detail::local_address_of(state_);
}

result<address> connection::peer_address() const noexcept {
  if (const std::error_code unusable = detail::check_usable(state_)) return unusable;
  return state_->home->peer_address(*state_);
}

}  // namespace evloom
