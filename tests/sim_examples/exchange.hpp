// An upload and then a download, each ended only by the end of its stream. So neither side can tell
// a cut stream from a whole one, unless whatever stands between them keeps the difference.
#pragma once

#include "sim/kit.hpp"

namespace evloom {

// Slow and narrow, so that faults meet streams that are half-way.
inline constexpr sim::options narrow{.link = {.bytes_per_second = 300e3}, .socket_buffer = 8 << 10};
inline constexpr std::chrono::seconds fault_time(3);

inline sim::explore_options seeds(std::uint64_t count) {
  return {.seeds = count, .fault_time = fault_time};
}

inline const std::string& cargo() {
  static const std::string text = [] {
    std::string made;
    for (int number = 0; number != 10000; ++number) made += std::to_string(number) + ',';
    return made;
  }();
  return text;
}

template <class Stream>
task<result<void>> send_cargo(Stream& to) {
  const result<void> sent = co_await to.write_all(cargo());
  if (!sent) co_return sent;
  co_return co_await to.finish_writing();
}

template <class Stream>
task<result<void>> receive_cargo(Stream& from) {
  std::string piece(4096, '\0');
  for (std::string_view rest = cargo();;) {
    const result<std::size_t> count = co_await from.read_some(piece);
    if (!count && count.error() != errc::end_of_stream) co_return count.error();
    sim::check(count || rest.empty(), "a cut stream does not end like a whole one");
    if (!count) co_return result<void>();
    sim::check(rest.starts_with(std::string_view(piece).substr(0, *count)), "the bytes are intact");
    rest.remove_prefix(*count);
  }
}

template <class Stream>
task<result<void>> exchange(Stream& server) {
  const result<void> sent = co_await send_cargo(server);
  if (!sent) co_return sent;
  co_return co_await receive_cargo(server);
}

inline task<> answer_cargo(connection peer) {
  result<void> status = co_await receive_cargo(peer);
  if (status) status = co_await send_cargo(peer);
  if (!status) peer.reset();
}

inline task<> accept_cargo(scope& clients) {
  listener door = (co_await listen(":80")).value();
  for (;;) clients.spawn(answer_cargo, (co_await door.accept()).value());
}

inline task<> origin() { co_await with_scope(accept_cargo); }

// Tries again and again, and must succeed once the faults are over.
inline task<> keep_trying(std::function<task<result<void>>(connection&)> attempt) {
  for (bool is_last = false; !is_last; co_await sleep_for(50ms)) {
    is_last = elapsed() > fault_time + 1s;
    result<connection> made = co_await with_timeout(2s, connect("front:443"));
    result<void> status = made.error();
    if (made) status = co_await with_timeout(5s, attempt(*made));
    if (is_last) status.value("without faults");
    if (made && !status) made->reset();
  }
}

}  // namespace evloom
