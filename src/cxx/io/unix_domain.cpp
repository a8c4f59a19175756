#include "evloom/unix_domain.hpp"

#include "io/sockets.hpp"
#include "world/option_names.hpp"

namespace evloom {

int lowlevel::loose_descriptor::release() noexcept {
  const int number = native();
  if (is_open()) state_->number = -1;
  close();
  return number;
}

namespace unix_domain {
namespace {

using detail::descriptor_state;
using detail::io_kind;

// Other families drop descriptors without a word.
result<void> require_unix(descriptor_state* socket) noexcept {
  const result<int> family = detail::family_of(socket);
  if (family && *family != AF_UNIX) return std::errc::address_family_not_supported;
  return family.error();
}

task<result<message>> receive_on(const detail::descriptor& owner, mutable_buffer buffer,
                                 std::size_t most) {
  if (const result<void> fit = require_unix(state_of(owner)); !fit) co_return fit.error();
  const bool is_stream = state_of(owner)->kind == detail::medium::socket;
  message got;
  if (is_stream && buffer.size() == 0) co_return got;
  most = std::min(most, most_descriptors);
  // Now, because a failure to allocate later would lose the message.
  got.descriptors.reserve(most);
  const auto take = [&](descriptor_state& socket) {
    return socket.home->receive_message(socket, buffer, most, got);
  };
  const result<std::size_t> size =
      co_await detail::request(state_of(owner), io_kind::other_reading, "receive on", take);
  if (!size) co_return size.error();
  if (is_stream && *size == 0) co_return errc::end_of_stream;
  co_return got;
}

}  // namespace

result<credentials> peer_credentials(const connection& peer) noexcept {
  if (const result<void> fit = require_unix(state_of(peer)); !fit) return fit.error();
  return peer.get_option(
      socket_option::option<credentials>(SOL_SOCKET, detail::option_name::peer_credentials));
}

task<result<std::size_t>> send(connection& peer, const_buffer bytes,
                               std::span<const int> descriptors) {
  if (const result<void> fit = require_unix(state_of(peer)); !fit) co_return fit.error();
  // A stream would report success and send nothing.
  if (bytes.size() == 0 && !descriptors.empty()) co_return std::errc::invalid_argument;
  const auto give = [bytes, descriptors](descriptor_state& socket) {
    return socket.home->send_message(socket, {bytes, {}}, descriptors);
  };
  co_return co_await detail::request(state_of(peer), io_kind::other_writing, "send on", give);
}

task<result<void>> send(datagram_socket& socket, const_buffer bytes,
                        std::span<const int> descriptors, address receiver) {
  if (const result<void> fit = require_unix(state_of(socket)); !fit) co_return fit;
  const auto give = [&](descriptor_state& state) {
    return state.home->send_message(state, {bytes, receiver}, descriptors);
  };
  const result<std::size_t> sent = co_await detail::send_when_there_is_room(state_of(socket), give);
  co_return sent.error();
}

task<result<message>> receive(connection& peer, mutable_buffer buffer, std::size_t most) {
  return receive_on(peer, buffer, most);
}

task<result<message>> receive(datagram_socket& socket, mutable_buffer buffer, std::size_t most) {
  return receive_on(socket, buffer, most);
}

}  // namespace unix_domain
}  // namespace evloom
