#pragma once

#include <cstdio>
#include <evloom/stream_laws.hpp>
#include <evloom/streams.hpp>

#include "cxx/helpers.hpp"
#include "streams/memory_stream.hpp"

namespace evloom {

// From --gtest_random_seed, or else from the time.
inline std::uint64_t test_seed() {
  static const int seed = [] {
    const int chosen = ::testing::UnitTest::GetInstance()->random_seed();
    std::printf("--gtest_random_seed=%d\n", chosen);
    return chosen;
  }();
  return seed;
}

inline task<> expect_lawful(streams::any_stream writer, streams::any_stream reader) {
  const stream_laws::options settings{.seed = test_seed(), .patience = 25s};
  const auto found = co_await stream_laws::check(std::move(writer), std::move(reader), settings);
  EXPECT_FALSE(found) << found->message;
}

}  // namespace evloom
