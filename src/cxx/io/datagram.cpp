#include "io/endpoint.hpp"
#include "io/sockets.hpp"

namespace evloom {
namespace {

using detail::descriptor_state;
using detail::io_kind;
using detail::medium;

result<datagram_socket> bind_now(const address& where) noexcept {
  result<datagram_socket> made = detail::own<datagram_socket>(
      detail::current_world().open_socket(where.family(), medium::datagram));
  if (!made) return made;
  const result<void> bound = detail::bind_socket(*state_of(*made), where, false);
  if (!bound) return bound.error();
  return made;
}

}  // namespace

task<result<datagram_socket>> datagram_socket::bind(address where) { co_return bind_now(where); }

task<result<datagram_socket>> datagram_socket::bind(std::string where) {
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  result<datagram_socket> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (detail::is_absent_here(made.error())) made = bind_now(each);
  }
  co_return made;
}

result<datagram_socket> datagram_socket::adopt(int descriptor) noexcept {
  return detail::own<datagram_socket>(
      detail::current_world().adopt_socket(descriptor, medium::datagram));
}

task<result<std::size_t>> datagram_socket::send_batch(
    std::span<const outgoing_datagram> datagrams) {
  const detail::descriptor_hold hold(state_);
  // An unconnected Unix socket polls as writable however full its receiver is. So a second refusal
  // gives up its turn, which also lets datagrams for other receivers through.
  const auto send = [datagrams, refused = false](descriptor_state& socket) mutable {
    const detail::outcome made = socket.home->send_datagrams(socket, datagrams);
    return made == -EAGAIN && std::exchange(refused, true) ? 0 : made;
  };
  for (;;) {
    const result<std::size_t> sent =
        co_await detail::request(hold.state, io_kind::other_writing, "send on", send);
    if (!sent || *sent != 0 || datagrams.empty()) co_return sent;
    co_await sleep_for(std::chrono::milliseconds(1));
  }
}

task<result<std::size_t>> datagram_socket::receive_batch(std::span<incoming_datagram> datagrams) {
  const auto receive = [datagrams](descriptor_state& socket) {
    return socket.home->receive_datagrams(socket, datagrams);
  };
  co_return co_await detail::request(state_, io_kind::other_reading, "receive on", receive);
}

task<result<void>> datagram_socket::send(const_buffer buffer, address receiver) {
  const outgoing_datagram datagram{buffer, receiver};
  const result<std::size_t> sent = co_await send_batch(std::span(&datagram, 1));
  if (!sent) co_return sent.error();
  co_return result<void>();
}

task<result<incoming_datagram>> datagram_socket::receive(mutable_buffer buffer) {
  incoming_datagram datagram{buffer};
  const result<std::size_t> received = co_await receive_batch(std::span(&datagram, 1));
  if (!received) co_return received.error();
  co_return datagram;
}

result<address> datagram_socket::local_address() const noexcept {
  return detail::local_address_of(state_);
}

}  // namespace evloom
