#include <netinet/in.h>
#include <netinet/tcp.h>

#include "io/sockets.hpp"

namespace evloom {
namespace {

constexpr duration time_for_each_address = std::chrono::seconds(2);

// If nothing listens on a local port, the kernel may pick that very port to connect from, and
// TCP's simultaneous open then succeeds.
bool reached_itself(const connection& made, const address& wanted) noexcept {
  const result<address> here = made.local_address();
  return here && here->port() == wanted.port() && *here == made.peer_address().value_or({});
}

}  // namespace

task<result<connection>> connect(address where) {
  const bool internet = where.family() != AF_UNIX;
  result<connection> made = detail::own<connection>(
      detail::current_world().open_socket(where.family(), detail::medium::socket));
  if (!made) co_return made;
  if (internet) (void)detail::set_number(*state_of(*made), IPPROTO_TCP, TCP_NODELAY, 1);
  for (detail::back_off pause;;) {
    const result<void> connected =
        co_await detail::io_operation<void, detail::connect_request>(state_of(*made), where);
    if (connected) break;
    if (internet || connected.error() != std::errc::no_buffer_space) co_return connected.error();
    co_await pause.wait();
  }
  if (!internet || !reached_itself(*made, where)) co_return made;
  // A reset leaves the port free at once, for the server that the caller is waiting for.
  made->reset();
  co_return detail::system_error_code(ECONNREFUSED);
}

task<result<connection>> connect(std::string where) {
  const result<std::vector<address>> found = co_await resolve(std::move(where));
  if (!found) co_return found.error();
  std::error_code telling_error;
  for (const address& each : *found) {
    const duration limit = &each == &found->back() ? duration::max() : time_for_each_address;
    result<connection> made = co_await with_timeout(limit, connect(each));
    if (made) co_return made;
    // That this machine lacks IPv6 says less than what the IPv4 address answered.
    if (!telling_error || detail::is_absent_here(telling_error)) telling_error = made.error();
  }
  co_return telling_error;
}

}  // namespace evloom
