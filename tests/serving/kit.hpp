#pragma once

#include <evloom/serving.hpp>

#include "cxx/helpers.hpp"

namespace evloom {

// A server catches signals on the loop, or the simulated host, where it is made.
inline task<> make_server(std::optional<serving::server>& made, const serving::options& settings) {
  made.emplace((co_await listen("127.0.0.1:0")).value(), settings);
}

// Runs `visitor(server)` beside a server of `handler`, which drains when the visitor ends. Time is
// virtual.
template <class Handler, class Visitor>
void visit_server(const serving::options& settings, Handler handler, Visitor visitor) {
  test_loop loop;
  std::optional<serving::server> server;
  const auto visit = [&]() -> task<> {
    co_await visitor(*server);
    server->drain();
  };
  step(loop, make_server(server, settings));
  step(loop, with_timeout(1h, all_of(server->run(handler), visit()))).value("the test hangs");
}

inline task<connection> call(const serving::server& server, std::string greeting = {}) {
  connection made = (co_await connect(server.local_address())).value();
  (co_await made.write_all(greeting)).value();
  co_return made;
}

// What arrives, and then "." for an orderly end or "!" for a reset.
inline task<std::string> transcript(connection& peer) {
  buffered_reader input(peer, std::size_t{1} << 26);
  const result<std::string_view> all = co_await input.read_to_end();
  if (all) co_return std::string(*all) + '.';
  EXPECT_EQ(all.error(), std::errc::connection_reset);
  co_return std::string(input.buffered()) + '!';
}

inline double seconds_passed() { return duration(loop_clock::now().time_since_epoch()).count(); }

}  // namespace evloom
