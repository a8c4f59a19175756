#include "serving/kit.hpp"

namespace evloom {
namespace {

// The parameter says whether the relay is given a layer.
class Relay : public ::testing::TestWithParam<bool> {
 protected:
  // Runs body(server, client, origin), where a relay joins the last two.
  template <class Body>
  void between(const serving::options& settings, Body body) {
    connection upstream;
    const auto forward = [&](serving::client& client) -> task<> {
      if (GetParam()) {
        outcome = co_await client.relay(client.peer(), upstream);
      } else {
        outcome = co_await client.relay(upstream);
      }
    };
    visit_server(settings, forward, [&](serving::server& server) -> task<> {
      std::pair<connection, connection> ends = co_await tcp_pair();
      upstream = std::move(ends.first);
      connection client = co_await call(server);
      co_await body(server, client, ends.second);
    });
    EXPECT_FALSE(upstream.is_open());
  }

  std::optional<result<void>> outcome;
};

task<> send_and_finish(connection& peer, std::string_view bytes) {
  (co_await peer.write_all(bytes)).value();
  peer.shutdown_write().value();
}

task<> expect_ending(connection& peer, char ending) {
  const std::string got = co_await transcript(peer);
  EXPECT_EQ(got.back(), ending);
}

TEST_P(Relay, CarriesEverySizeAndEachHalfClose) {
  for (const std::size_t size : {0, 1, 16383, 16384, 16385, 1 << 20}) {
    const std::string sent = pattern(size);
    between({}, [&](serving::server&, connection& client, connection& origin) -> task<> {
      const auto outward = co_await all_of(send_and_finish(client, sent), transcript(origin));
      EXPECT_TRUE(std::get<1>(outward) == sent + '.') << size;
      const auto inward = co_await all_of(send_and_finish(origin, sent), transcript(client));
      EXPECT_TRUE(std::get<1>(inward) == sent + '.') << size;
    });
    EXPECT_TRUE(std::exchange(outcome, {}).value_or(errc::closed));
  }
}

TEST_P(Relay, PassesOnAResetFromEitherSide) {
  for (const bool by_client : {false, true}) {
    between({}, [&](serving::server&, connection& client, connection& origin) -> task<> {
      co_await sleep_for(1s);
      (by_client ? client : origin).reset();
      co_await expect_ending(by_client ? origin : client, '!');
    });
    EXPECT_EQ(std::exchange(outcome, {}).value_or(errc::closed).error(),
              std::errc::connection_reset);
  }
}

TEST_P(Relay, TheEndOfTheGraceResetsBothSides) {
  between({}, [](serving::server& server, connection& client, connection& origin) -> task<> {
    server.drain();
    co_await expect_ending(client, '!');
    co_await expect_ending(origin, '!');
  });
  EXPECT_FALSE(outcome);
}

TEST_P(Relay, AHalfClosedPairEndsInOrderOnceItIsIdle) {
  between({.idle_limit = 8s},
          [](serving::server&, connection& client, connection& origin) -> task<> {
            co_await send_and_finish(client, "question");
            for (int round = 0; round < 3; ++round) {
              co_await sleep_for(7s);
              (co_await origin.write_all("a")).value();
            }
            const std::string got = co_await transcript(client);
            EXPECT_EQ(got, "aaa.");
          });
}

TEST_P(Relay, AStalledPairIsReset) {
  const std::string flood(std::size_t{32} << 20, 'x');
  between({.idle_limit = 8s},
          [&](serving::server&, connection& client, connection& origin) -> task<> {
            const result<void> sent = co_await client.write_all(flood);
            EXPECT_FALSE(sent);
            co_await expect_ending(origin, '!');
          });
}

INSTANTIATE_TEST_SUITE_P(PlainAndLayered, Relay, ::testing::Bool());

}  // namespace
}  // namespace evloom
