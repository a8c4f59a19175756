#include <evloom/streams.hpp>

#include "streams/helpers.hpp"

namespace evloom {
namespace {

using streams::any_stream;
using streams::buffered_writer;

static_assert(stream<any_stream> && writable_stream<buffered_writer>);

task<> read_slowly(memory_stream& source, std::string& into, duration pause) {
  for (std::array<char, 64> piece{};;) {
    co_await sleep_for(pause);
    const result<std::size_t> count = co_await source.read_some(piece);
    if (!count) co_return;
    into.append(piece.data(), *count);
  }
}

TEST(buffered_writer, gathers_until_it_is_flushed_or_full) {
  run_virtual([]() -> task<> {
    memory_link link;
    buffered_writer writer(link.client, 8);
    EXPECT_TRUE(co_await writer.write_all("abc"));
    EXPECT_EQ((co_await writer.write_some("de")).value(), 2U);
    EXPECT_TRUE(writer.try_write({"f", "", "gh"}));
    EXPECT_EQ(writer.size(), 8U);
    EXPECT_EQ(link.up.writes, 0U);
    EXPECT_TRUE(co_await writer.write_all("i"));
    EXPECT_EQ(link.up.bytes, "abcdefgh");
    EXPECT_TRUE(co_await writer.flush());
    EXPECT_TRUE(co_await writer.flush());
    EXPECT_EQ(link.up.bytes, "abcdefghi");
    EXPECT_EQ(link.up.writes, 2U);
    EXPECT_EQ(writer.size(), 0U);
  });
}

TEST(buffered_writer, try_write_takes_all_or_nothing_and_counts_bytes_in_flight) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = 2;
    buffered_writer writer(link.client, 6);
    EXPECT_EQ(writer.try_write("1234567").error(), errc::full);
    EXPECT_TRUE(writer.try_write("1234"));
    EXPECT_EQ(writer.try_write({"5", "67"}).error(), errc::full);
    EXPECT_EQ((co_await with_timeout(1s, writer.flush())).error(), errc::timed_out);
    EXPECT_EQ(writer.size(), 2U);
    EXPECT_TRUE(writer.try_write("abc"));
    EXPECT_EQ(writer.try_write("de").error(), errc::full);
    EXPECT_TRUE(writer.try_write("d"));
    link.up.capacity = 100;
    EXPECT_TRUE(co_await writer.flush());
    EXPECT_EQ(link.up.bytes, "1234abcd");
  });
}

task<> write_and_flush(buffered_writer& writer, std::string text) {
  EXPECT_TRUE(co_await writer.write_all(text));
  EXPECT_TRUE(co_await writer.flush());
}

task<> keep_trying(buffered_writer& writer) {
  while (!writer.try_write("!")) co_await sleep_for(1ms);
  EXPECT_TRUE(co_await writer.finish_writing());
}

TEST(buffered_writer, long_writes_never_mix) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = 7;
    buffered_writer writer(link.client, 16);
    const std::string first(100, 'a');
    const std::string second(100, 'b');
    std::string got;
    co_await all_of(write_and_flush(writer, first), write_and_flush(writer, second),
                    keep_trying(writer), read_slowly(link.server, got, 3ms));
    EXPECT_EQ(got, first + second + '!');
    EXPECT_EQ(writer.try_write("late").error(), errc::closed);
    EXPECT_EQ((co_await writer.write_all("late")).error(), errc::closed);
  });
}

TEST(buffered_writer, an_error_sticks_and_ends_the_pump) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.write_error = std::make_error_code(std::errc::broken_pipe);
    buffered_writer writer(link.client);
    EXPECT_TRUE(writer.try_write("lost"));
    EXPECT_EQ((co_await writer.pump()).error(), std::errc::broken_pipe);
    link.up.write_error = {};
    EXPECT_EQ(writer.size(), 0U);
    EXPECT_EQ(writer.try_write("x").error(), std::errc::broken_pipe);
    EXPECT_EQ((co_await writer.write_some("x")).error(), std::errc::broken_pipe);
    EXPECT_EQ((co_await writer.write_all("")).error(), std::errc::broken_pipe);
    EXPECT_EQ((co_await writer.flush()).error(), std::errc::broken_pipe);
    EXPECT_EQ((co_await writer.finish_writing()).error(), std::errc::broken_pipe);
    EXPECT_EQ(link.up.total, 0U);
  });
}

TEST(buffered_writer, a_slow_sink_is_no_stall_but_a_still_one_is_despite_retries) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = 1;
    buffered_writer writer(link.client, 100, 5s);
    std::string got;
    co_await any_of(write_and_flush(writer, "0123456789"), read_slowly(link.server, got, 4s));
    EXPECT_EQ(got + link.up.bytes, "0123456789");

    const auto start = loop_clock::now();
    EXPECT_TRUE(writer.try_write("more"));
    for (int attempt = 0; attempt < 10 && writer.size() != 0; ++attempt) {
      EXPECT_EQ((co_await with_timeout(2s, writer.flush())).error(), errc::timed_out);
    }
    EXPECT_NEAR(duration(loop_clock::now() - start).count(), 5, 0.001);
    EXPECT_EQ(writer.try_write("x").error(), errc::timed_out);
  });
}

TEST(buffered_writer, a_socket_that_nobody_reads_stalls) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    buffered_writer writer(ends.first, 1 << 24, 20ms);
    EXPECT_TRUE(writer.try_write(std::string(1 << 23, 'x')));
    EXPECT_EQ((co_await writer.pump()).error(), errc::timed_out);
  });
}

task<> publish(buffered_writer& writer, const char* text) {
  for (int second = 1; second <= 3; ++second) {
    co_await sleep_until(deadline(duration(second)));
    EXPECT_TRUE(writer.try_write(text));
  }
  co_await sleep_for(1s);
}

TEST(buffered_writer, the_pump_sends_each_iteration_in_one_call) {
  run_virtual([]() -> task<> {
    memory_link link;
    buffered_writer writer(link.client);
    co_await any_of(writer.pump(),
                    all_of(publish(writer, "x"), publish(writer, "x"), publish(writer, "x")));
    EXPECT_EQ(link.up.bytes, "xxxxxxxxx");
    EXPECT_EQ(link.up.writes, 3U);
  });
}

task<> refill(buffered_writer& writer, memory_pipe& pipe) {
  for (;;) {
    co_await sleep_for(1s);
    EXPECT_TRUE(writer.try_write("z"));
    pipe.bytes.clear();
    pipe.writable.set();
  }
}

TEST(buffered_writer, a_flush_ends_although_bytes_keep_coming) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = 1;
    buffered_writer writer(link.client);
    co_await any_of(write_and_flush(writer, "abc"), refill(writer, link.up), sleep_for(100s));
    EXPECT_EQ(link.up.total, 3U);
  });
}

TEST(generic, write_all_tells_how_much_went) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.capacity = 3;
    any_stream erased = std::ref(link.client);
    std::size_t written = 99;
    EXPECT_FALSE(co_await with_timeout(1s, streams::write_all(erased, "12345", written)));
    EXPECT_EQ(written, 3U);
    link.up.write_error = std::make_error_code(std::errc::broken_pipe);
    EXPECT_FALSE(co_await streams::write_all(link.client, "12345", written));
    EXPECT_EQ(written, 0U);
  });
}

struct bottomless {
  task<result<std::size_t>> write_some(const_buffer) { co_return 0; }
  task<result<void>> write_all(const_buffer) { co_return result<void>(); }
};

TEST(generic, a_sink_that_takes_nothing_is_an_error) {
  run_virtual([]() -> task<> {
    bottomless sink;
    std::size_t written = 0;
    EXPECT_EQ((co_await streams::write_all(sink, "x", written)).error(), std::errc::io_error);
    buffered_writer writer(sink);
    EXPECT_TRUE(writer.try_write("x"));
    EXPECT_EQ((co_await writer.flush()).error(), std::errc::io_error);
  });
}

TEST(any_stream, says_what_the_stream_lacks) {
  run_virtual([]() -> task<> {
    std::array<char, 1> byte{};
    any_stream sink = bottomless();
    EXPECT_TRUE(co_await sink.flush());
    EXPECT_EQ((co_await sink.read_some(byte)).error(), std::errc::operation_not_supported);
    EXPECT_EQ((co_await sink.finish_writing()).error(), std::errc::operation_not_supported);
    EXPECT_EQ(sink.as_byte_stream(), nullptr);
    sink = any_stream();
    EXPECT_EQ((co_await sink.write_all("x")).error(), errc::closed);
  });
}

struct counting_connection : connection {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): that is the case under test.
  auto write_some(const_buffer buffer) {
    ++writes;
    return connection::write_some(buffer);
  }
  int writes = 0;
};

TEST(any_stream, owns_or_borrows_and_bypasses_no_layer) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    EXPECT_EQ(any_stream(std::ref(ends.first)).as_byte_stream(), &ends.first);
    counting_connection counting{std::move(ends.first)};
    buffered_writer writer(counting);
    co_await write_and_flush(writer, "hello");
    std::size_t written = 0;
    EXPECT_TRUE(co_await streams::write_all(counting, "!", written));
    EXPECT_EQ(counting.writes, 2);
    { const any_stream owner = std::move(counting); }
    EXPECT_EQ(co_await read_everything(ends.second), "hello!");
  });
}

}  // namespace
}  // namespace evloom
