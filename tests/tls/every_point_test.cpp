// A session is cancelled, cut, damaged and fed a byte at a time, at every point.
#include "tls/helpers.hpp"

namespace evloom {
namespace {

constexpr std::array<std::string_view, 3> messages{"a", "a second record", "and the third"};
constexpr std::string_view all_messages = "aa second recordand the third";

// The client has no session for it, so the handshake is a full one. All have the same length.
std::string fresh_name() {
  static int next = 100'000;
  return std::to_string(next++) + ".wild.test";
}

struct account {
  std::string heard;
  std::error_code ending;
};

task<> speak(tls::stream& peer) {
  for (const std::string_view text : messages) (void)co_await peer.write_all(text);
  (void)co_await peer.finish_writing();
}

task<> take_part(task<result<tls::stream>> handshake, memory_stream& lower, account& seen) {
  result<tls::stream> peer = co_await std::move(handshake);
  seen.ending = peer.error();
  if (peer) {
    const auto ended = co_await all_of(read_rest(*peer, seen.heard), speak(*peer));
    seen.ending = std::get<0>(ended);
  }
  lower.close();
}

struct session_trial {
  explicit session_trial(const tls::client_context& context) : caller(context) {}

  task<> run(const tls::server_context& called) {
    const std::string name = fresh_name();
    co_await all_of(
        take_part(tls::connect(std::ref(link.client), caller, name), link.client, client),
        take_part(tls::accept(std::ref(link.server), called), link.server, server));
  }

  tls::client_context caller;
  memory_link link;
  account client;
  account server;
};

TEST(every_point, a_byte_at_a_time) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = link.down.capacity = 1;
    tls_ends ends = co_await shake_hands(link);
    co_await expect_talk(ends, 17000);
    EXPECT_EQ(link.up.writes, link.up.total);
  });
}

// Calls `judge` after a session in which `spoil` has touched one byte, for each byte of a
// direction.
template <class Spoil, class Judge>
void spoil_each_byte(Spoil spoil, Judge judge) {
  const tls::server_context called = server_as("wild");
  const tls::client_context caller = trusting_client();
  test_loop loop;
  for (const bool upward : {true, false}) {
    for (std::size_t point = 0;; ++point) {
      session_trial trial(caller);
      memory_pipe& pipe = upward ? trial.link.up : trial.link.down;
      spoil(pipe, point);
      loop.run(trial.run(called));
      SCOPED_TRACE((upward ? "up, at " : "down, at ") + std::to_string(point));
      const account& victim = upward ? trial.server : trial.client;
      ASSERT_TRUE(all_messages.starts_with(trial.client.heard));
      ASSERT_TRUE(all_messages.starts_with(trial.server.heard));
      if (pipe.total > point) {
        judge(victim, pipe.total - point);
        if (::testing::Test::HasFailure()) return;
      } else {
        EXPECT_GT(point, 400U);
        EXPECT_EQ(victim.ending, errc::end_of_stream);
        EXPECT_EQ(victim.heard, all_messages);
        break;
      }
    }
  }
}

TEST(every_point, a_cut_is_truncated_and_loses_no_whole_record) {
  const std::size_t overhead = on_tls_1_2() ? 29 : 22;
  std::size_t nearly_whole = 0;
  spoil_each_byte([](memory_pipe& pipe, std::size_t point) { pipe.cut_at = point; },
                  [&](const account& victim, std::size_t lost_bytes) {
                    EXPECT_EQ(victim.ending, errc::truncated);
                    if (victim.heard.empty()) return;
                    // Backwards from close_notify, each record that the cut touches is missing.
                    std::size_t expected = all_messages.size();
                    std::size_t tail = overhead + 2;
                    for (auto text = messages.rbegin(); tail < lost_bytes; ++text) {
                      expected -= text->size();
                      tail += overhead + text->size();
                    }
                    EXPECT_EQ(victim.heard.size(), expected);
                    nearly_whole += victim.heard == all_messages;
                  });
  EXPECT_GE(nearly_whole, overhead);
}

TEST(every_point, damage_never_passes_for_text_or_for_a_clean_end) {
  spoil_each_byte(
      [](memory_pipe& pipe, std::size_t point) { pipe.damage_at = point; },
      [](const account& victim, std::size_t) {
        // The version in the header of an unprotected record means nothing.
        EXPECT_TRUE(victim.ending != errc::end_of_stream || victim.heard == all_messages);
      });
}

TEST(every_point, a_cancelled_handshake_ends_at_once) {
  const tls::server_context called = server_as("wild");
  const tls::client_context caller = trusting_client();
  test_loop loop;
  for (const bool upward : {true, false}) {
    for (std::size_t point = 0;; ++point) {
      memory_link link;
      (upward ? link.up : link.down).stall_at = point;
      const auto start = loop.now();
      const result<tls_ends> ends =
          loop.run(with_timeout(1s, shake_hands(link, caller, called, fresh_name())));
      ASSERT_LT(loop.now() - start, 1001ms);
      if (!ends) continue;
      EXPECT_TRUE(ends->client && ends->server);
      EXPECT_GT(point, 200U);
      break;
    }
  }
}

task<> after_bytes(memory_pipe& pipe, std::size_t count) {
  for (const std::size_t goal = pipe.total + count; pipe.total < goal;) {
    pipe.moved.reset();
    co_await pipe.moved.wait();
  }
}

// Each operation is cancelled once `stride` more bytes have crossed the wire.
task<> write_under_fire(tls::stream& sink, memory_pipe& pipe, std::size_t stride,
                        std::string& taken, int& cancellations) {
  // Bounded, so that a stream which never admits to a write fails rather than hangs.
  for (int attempt = 0; attempt < 3000 && taken.size() < 60; ++attempt) {
    const char letter = 'a' + attempt % 26;
    const std::string text(1 + letter % 9, letter);
    const auto ended = co_await any_of(sink.write_some(text), after_bytes(pipe, stride));
    if (std::get<0>(ended)) taken += text.substr(0, std::get<0>(ended)->value());
    cancellations += std::get<1>(ended).has_value();
  }
  for (bool finished = false; !finished;) {
    const auto ended = co_await any_of(sink.finish_writing(), after_bytes(pipe, stride));
    finished = std::get<0>(ended).has_value();
  }
}

task<> read_under_fire(tls::stream& source, memory_pipe& pipe, std::size_t stride,
                       std::string& heard) {
  for (std::array<char, 3> piece{};;) {
    if (heard.size() % 2 == 0) co_await any_of(source.until_readable(), after_bytes(pipe, stride));
    const auto ended = co_await any_of(source.read_some(piece), after_bytes(pipe, stride));
    const auto& count = std::get<0>(ended);
    if (count && count->error() == errc::end_of_stream) co_return;
    if (count) heard.append(piece.data(), count->value());
  }
}

TEST(every_point, cancelled_reads_and_writes_lose_and_repeat_nothing) {
  const tls::server_context called = server_as();
  const tls::client_context caller = trusting_client();
  for (std::size_t stride = 1; stride <= 40; ++stride) {
    run_virtual([&]() -> task<> {
      memory_link link;
      tls_ends ends = co_await shake_hands(link, caller, called);
      link.up.capacity = link.down.capacity = 1;
      std::array<std::string, 2> taken;
      std::array<std::string, 2> heard;
      int cancellations = 0;
      co_await all_of(write_under_fire(*ends.client, link.up, stride, taken[0], cancellations),
                      write_under_fire(*ends.server, link.down, stride, taken[1], cancellations),
                      read_under_fire(*ends.server, link.up, stride, heard[0]),
                      read_under_fire(*ends.client, link.down, stride, heard[1]));
      EXPECT_EQ(heard, taken) << stride;
      EXPECT_TRUE(cancellations > 10 || stride > 20) << stride;
    });
  }
}

}  // namespace
}  // namespace evloom
