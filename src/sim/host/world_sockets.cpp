#include "sim/host/host_world.hpp"

namespace evloom::detail::simulated {
namespace {

// As the real world's.
constexpr std::size_t most_datagrams_at_once = 64;

// An error after the first datagram stays for the next call.
template <class Item, class Move>
outcome move_batch(std::span<Item> items, Move move) {
  outcome count = 0;
  for (Item& each : items.first(std::min(items.size(), most_datagrams_at_once))) {
    const outcome made = move(each, count == 0);
    if (made < 0) return count != 0 ? count : made;
    ++count;
  }
  return count;
}

}  // namespace

opened host_world::open_socket(int family, medium kind) noexcept {
  if (family != AF_INET && family != AF_INET6 && family != AF_UNIX) {
    return system_error_code(EAFNOSUPPORT);
  }
  return reach([&] {
    if (kind == medium::datagram) return own(std::make_shared<mail_socket>(kernel(), family), kind);
    return own(std::make_shared<stream_socket>(kernel(), family), kind);
  });
}

opened_pair host_world::open_socket_pair() noexcept {
  return reach([&] {
    return own_pair(stream_socket::make_pair(kernel(), stream_kind::unix_socket), medium::socket);
  });
}

result<void> host_world::set_option(descriptor_state& state, int level, int name,
                                    const_buffer value) noexcept {
  return as_status(
      with<socket>(state, [&](socket& it) { return it.set_option(level, name, value); }));
}

result<void> host_world::get_option(descriptor_state& state, int level, int name,
                                    mutable_buffer value) noexcept {
  return as_status(
      with<socket>(state, [&](socket& it) { return it.get_option(level, name, value); }));
}

result<void> host_world::bind(descriptor_state& state, const address& where) noexcept {
  return as_status(with<socket>(state, [&](socket& it) { return it.bind(where); }));
}

result<void> host_world::listen(descriptor_state& state, int backlog) noexcept {
  return as_status(
      with<stream_socket>(state, [&](stream_socket& it) { return it.listen(backlog); }));
}

std::optional<int> host_world::backlog_of(descriptor_state& state) noexcept {
  const outcome backlog =
      with<stream_socket>(state, [](stream_socket& it) -> outcome { return it.backlog(); });
  return backlog >= 0 ? std::optional(static_cast<int>(backlog)) : std::nullopt;
}

outcome host_world::undelivered(descriptor_state& state) noexcept {
  return with<stream_socket>(state, [](stream_socket& it) { return it.undelivered(); });
}

outcome host_world::shutdown_write(descriptor_state& state) noexcept {
  return with<stream_socket>(state, [](stream_socket& it) { return it.shut_down(); });
}

result<address> host_world::local_address(descriptor_state& state) noexcept {
  return with<socket>(state, [](socket& it) -> result<address> { return it.local_address(); });
}

result<address> host_world::peer_address(descriptor_state& state) noexcept {
  return with<socket>(state, [](socket& it) { return it.peer_address(); });
}

outcome host_world::accept(descriptor_state& state) noexcept {
  if (owner_ == nullptr) return -EAGAIN;
  return with<stream_socket>(state, [&](stream_socket& door) -> outcome {
    std::shared_ptr<stream_socket> made = door.accept();
    if (made == nullptr) return -EAGAIN;
    last_accepted_ = last_accepted_ % INT_MAX + 1;
    accepted_.emplace(last_accepted_, std::move(made));
    return last_accepted_;
  });
}

opened host_world::own_accepted(int number) noexcept {
  return reach([&] { return own(std::move(accepted_.extract(number).mapped()), medium::socket); });
}

outcome host_world::connect(descriptor_state& state, const address& where, bool again) noexcept {
  return with<socket>(state, [&](socket& it) { return it.connect(where, again); });
}

outcome host_world::send_datagrams(descriptor_state& state,
                                   std::span<const outgoing_datagram> datagrams,
                                   const address* source) noexcept {
  return with<mail_socket>(state, [&](mail_socket& it) {
    return move_batch(datagrams, [&](const outgoing_datagram& each, bool is_first) {
      return is_first || !it.has_error() ? it.send(each, source) : -EAGAIN;
    });
  });
}

outcome host_world::receive_datagrams(descriptor_state& state,
                                      std::span<incoming_datagram> datagrams) noexcept {
  return with<mail_socket>(state, [&](mail_socket& it) {
    return move_batch(datagrams, [&](incoming_datagram& each, bool /*is_first*/) {
      datagram_run run{each.buffer};
      const outcome made = it.receive(run);
      if (made == 0) each = {each.buffer, run.size, run.envelope.sender, run.truncated};
      return made;
    });
  });
}

outcome host_world::receive_runs(descriptor_state& state, const address& /*local*/,
                                 std::span<datagram_run> runs) noexcept {
  return with<mail_socket>(state, [&](mail_socket& it) {
    return move_batch(runs,
                      [&](datagram_run& each, bool /*is_first*/) { return it.receive(each); });
  });
}

outcome host_world::send_message(descriptor_state& state, const outgoing_datagram& message,
                                 std::span<const int> descriptors) noexcept {
  if (!descriptors.empty()) return -refuse("a real descriptor (unix_domain::send)").value();
  if (state.kind != medium::datagram) return write(state, {&message.buffer, 1}, 0);
  const outcome made = send_datagrams(state, {&message, 1}, nullptr);
  return made < 0 ? made : static_cast<outcome>(message.buffer.size());
}

outcome host_world::receive_message(descriptor_state& state, mutable_buffer buffer,
                                    std::size_t /*most*/, unix_domain::message& into) noexcept {
  incoming_datagram got{buffer};
  const bool is_stream = state.kind != medium::datagram;
  const outcome made = is_stream ? read(state, buffer) : receive_datagrams(state, {&got, 1});
  if (made < 0) return made;
  into.size = is_stream ? static_cast<std::size_t>(made) : got.size;
  into.sender = got.sender;
  into.truncated = got.truncated;
  return static_cast<outcome>(into.size);
}

}  // namespace evloom::detail::simulated
