#include <netinet/in.h>
#include <netinet/tcp.h>

#include "evloom/sync.hpp"
#include "io/endpoint.hpp"
#include "io/sockets.hpp"

namespace evloom {
namespace {

using connect_options = connection::connect_options;

// RFC 8305, section 5.
constexpr duration attempt_delay = std::chrono::milliseconds(250);

// If nothing listens on a local port, the kernel may pick that very port to connect from, and
// TCP's simultaneous open then succeeds.
bool reached_itself(const connection& made, const address& wanted) noexcept {
  const result<address> here = made.local_address();
  return here && here->port() == wanted.port() && *here == made.peer_address().value_or({});
}

// Here and below, `options` may be null, which keeps the usual frames small.
task<result<connection>> connect_to_address(address where, const connect_options* options) {
  const bool internet = where.family() != AF_UNIX;
  result<connection> made = detail::own<connection>(
      detail::current_world().open_socket(where.family(), detail::medium::socket));
  if (!made) co_return made;
  if (internet) (void)detail::set_number(*state_of(*made), IPPROTO_TCP, TCP_NODELAY, 1);
  if (options != nullptr) {
    const result<void> prepared = detail::prepare_to_connect(*state_of(*made), where, *options);
    if (!prepared) co_return prepared.error();
  }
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

// RFC 8305, section 4. The resolver's first choice stays first, and each family keeps its order.
void interleave_families(std::vector<address>& all) {
  for (auto place = all.begin() + 1; place != all.end(); ++place) {
    const auto other = std::find_if(place, all.end(), [&](const address& each) {
      return each.family() != (place - 1)->family();
    });
    if (other == all.end()) return;
    std::rotate(place, other, other + 1);
  }
}

class race {
 public:
  race(std::vector<address> entrants, const connect_options* options)
      : entrants_(std::move(entrants)), errors_(entrants_.size()), options_(options) {
    interleave_families(entrants_);
  }

  task<> start_attempts(scope& attempts) {
    for (std::size_t index = 0; index != entrants_.size(); ++index) {
      if (index != 0) (void)co_await with_timeout(attempt_delay, one_failed_.wait());
      one_failed_.reset();
      attempts.spawn(&race::attempt, this, std::ref(attempts), index);
    }
  }

  result<connection> take_outcome() noexcept {
    if (winner_.is_open()) return std::move(winner_);
    // That this machine lacks IPv6 says less than what the IPv4 address answered.
    const auto telling = std::find_if_not(errors_.begin(), errors_.end(), detail::is_absent_here);
    return telling != errors_.end() ? *telling : errors_.back();
  }

 private:
  task<> attempt(scope& attempts, std::size_t index) {
    result<connection> made = co_await connect_to_address(entrants_[index], options_);
    if (!made) {
      errors_[index] = made.error();
      one_failed_.set();
    } else if (!winner_.is_open()) {
      winner_ = std::move(*made);
      attempts.cancel();
    }
  }

  std::vector<address> entrants_;
  std::vector<std::error_code> errors_;
  const connect_options* options_;
  event one_failed_;
  connection winner_;
};

task<result<connection>> connect_to_name(std::string where, const connect_options* options) {
  result<std::vector<address>> found = co_await resolve(std::move(where));
  if (!found) co_return found.error();
  if (found->size() == 1) co_return co_await connect_to_address(found->front(), options);
  race all(std::move(*found), options);
  co_await with_scope(&race::start_attempts, &all);
  co_return all.take_outcome();
}

task<result<connection>> connect_to_text(std::string where, const connect_options* options) {
  const result<detail::endpoint> name = detail::parse_endpoint(where);
  if (name && name->literal && !name->is_every_interface()) {
    return connect_to_address(*name->literal, options);
  }
  return connect_to_name(std::move(where), options);
}

}  // namespace

task<result<connection>> connect(address where) { return connect_to_address(where, nullptr); }

task<result<connection>> connect(std::string where) {
  return connect_to_text(std::move(where), nullptr);
}

task<result<connection>> connect(address where, connect_options options) {
  co_return co_await connect_to_address(where, &options);
}

task<result<connection>> connect(std::string where, connect_options options) {
  co_return co_await connect_to_text(std::move(where), &options);
}

}  // namespace evloom
