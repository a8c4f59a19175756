#include <netinet/in.h>
#include <netinet/tcp.h>

#include "io/endpoint.hpp"
#include "io/sockets.hpp"
#include "world/option_names.hpp"

namespace evloom {

struct detail::listener_access {
  static auto& settings_of(listener& door) noexcept { return door.settings_; }
};

namespace {

using detail::descriptor_state;
using detail::medium;

// Accepted sockets inherit it. A Unix socket refuses it, and has no such delay.
void turn_off_nagle(const listener& door) noexcept {
  (void)detail::set_number(*state_of(door), IPPROTO_TCP, TCP_NODELAY, 1);
}

result<listener> listen_now(const address& where, const listen_options& options,
                            std::span<const socket_option::setting> settings) {
  detail::world& outside = detail::current_world();
  result<listener> made =
      detail::own<listener>(outside.open_socket(where.family(), medium::listener));
  if (!made) return made;
  descriptor_state& socket = *state_of(*made);
  turn_off_nagle(*made);
  result<void> done = detail::prepare_to_bind(socket, where);
  if (done) done = detail::set_options(socket, settings);
  if (done && options.reuse_port && where.family() != AF_UNIX) {
    done = detail::set_number(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  }
  if (done) done = outside.bind(socket, where);
  if (done) done = outside.listen(socket, options.backlog);
  if (!done) return done.error();
  detail::listener_access::settings_of(*made).assign(settings.begin(), settings.end());
  return made;
}

// accept passes on errors that belong to the new connection, which is then gone.
bool is_about_one_client(std::error_code error) noexcept {
  constexpr std::array known{
#ifdef ENONET
      ENONET,
#endif
      ECONNABORTED, EPROTO, ENETDOWN, ENETUNREACH, ENOPROTOOPT, EHOSTDOWN, EHOSTUNREACH};
  return error.category() == std::system_category() &&
         std::find(known.begin(), known.end(), error.value()) != known.end();
}

bool is_shortage(std::error_code error) noexcept {
  return error == std::errc::too_many_files_open ||
         error == std::errc::too_many_files_open_in_system || error == std::errc::no_buffer_space ||
         error == std::errc::not_enough_memory;
}

}  // namespace

result<listener> listener::adopt(int descriptor) noexcept {
  result<listener> made =
      detail::own<listener>(detail::current_world().adopt_socket(descriptor, medium::listener));
  if (made) turn_off_nagle(*made);
  return made;
}

task<result<connection>> listener::accept() {
  const detail::descriptor_hold hold(state_);
  const auto take = [](descriptor_state& door) { return door.home->accept(door); };
  for (detail::back_off pause;;) {
    const result<std::size_t> number =
        co_await detail::request(hold.state, detail::io_kind::accept, "accept on", take);
    if (number) {
      co_return detail::own<connection>(hold.state->home->own_accepted(static_cast<int>(*number)));
    }
    if (is_shortage(number.error())) {
      co_await pause.wait();
    } else if (!is_about_one_client(number.error())) {
      co_return number.error();
    }
  }
}

void listener::accept_ahead() noexcept {
  if (is_open()) state_->takes_ahead = true;
}

result<std::vector<listener>> listener::split(std::size_t count) && {
  const result<address> where = local_address();
  if (!where) return where.error();
  if (count == 0) return std::errc::invalid_argument;
  const bool spreads = detail::reuse_port_spreads_clients && where->family() != AF_UNIX;
  listen_options options{.reuse_port = true};
  if (spreads && count > 1) {
    // Set only now, so that a second server on this port was refused and still will be.
    const result<void> shared = detail::set_number(*state_, SOL_SOCKET, SO_REUSEPORT, 1);
    if (!shared) return shared.error();
    options.backlog = state_->home->backlog_of(*state_).value_or(options.backlog);
  }
  std::vector<socket_option::setting> settings = settings_;
  // An adopted listener may differ in this, and it decides which clients the address stands for.
  if (where->family() == AF_INET6) {
    settings.push_back(
        socket_option::ipv6_only(get_option(socket_option::ipv6_only).value_or(false)));
  }
  std::vector<listener> all;
  while (all.size() + 1 < count) {
    // Where the kernel does not spread clients, as on Unix sockets, listeners share one backlog.
    result<listener> another = spreads ? listen_now(*where, options, settings)
                                       : detail::own<listener>(state_->home->duplicate(*state_));
    if (!another) return another.error();
    all.push_back(std::move(*another));
  }
  all.push_back(std::move(*this));
  return all;
}

result<address> listener::local_address() const noexcept {
  return detail::local_address_of(state_);
}

result<void> listener::set_option(const socket_option::setting& wanted) {
  using access = detail::option_access;
  settings_.reserve(settings_.size() + 1);
  const result<void> done = access::apply(state_, wanted);
  if (!done) return done;
  std::erase_if(settings_, [&](const socket_option::setting& older) {
    return access::key_of(older) == access::key_of(wanted);
  });
  settings_.push_back(wanted);
  return done;
}

task<result<listener>> listen(address where, listen_options options) {
  co_return listen_now(where, options, detail::option_access::unpack(options.options));
}

task<result<listener>> listen(std::string where, listen_options options) {
  const result<std::vector<address>> found = co_await detail::resolve_local(std::move(where));
  if (!found) co_return found.error();
  const auto settings = detail::option_access::unpack(options.options);
  result<listener> made = std::errc::address_not_available;
  for (const address& each : *found) {
    if (detail::is_absent_here(made.error())) made = listen_now(each, options, settings);
  }
  co_return made;
}

}  // namespace evloom
