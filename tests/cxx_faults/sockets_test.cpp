// Addresses, connections, readers and SIGPIPE.
#include <malloc.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "kit.hpp"

namespace evloom {
namespace {

FAULT(Address, AnyAbstractNameSurvivesItsText) {
  constexpr std::size_t name_start = offsetof(sockaddr_un, sun_path) + 1;
  for (const unsigned seed : seeds(300)) {
    dice roll(seed);
    sockaddr_un native{};
    native.sun_family = AF_UNIX;
    const std::size_t length = 1 + roll.below(roll.among({4, sizeof native - name_start}));
    for (std::size_t at = 1; at <= length; ++at) {
      native.sun_path[at] = static_cast<char>(
          roll.among({0, 0, '0', 'x', '\\', '%', '@', ':', ' ', '\n', '/', roll.below(256)}));
    }
    const address original(reinterpret_cast<sockaddr*>(&native), name_start + length);
    const result<address> again = address::parse(original.to_string());
    ASSERT_TRUE(again && *again == original) << "seed " << seed << ": " << original.to_string();
  }
}

FAULT(Address, AnyPathSurvivesItsText) {
  for (const std::string& path : strings{"plain", "@at", "a:80", "unix:x", "/a b", "/a\\x00", "/a ",
                                         " a", "/a%00", '/' + std::string(106, 'x')}) {
    sockaddr_un native{};
    native.sun_family = AF_UNIX;
    path.copy(native.sun_path, path.size());
    const address original(reinterpret_cast<sockaddr*>(&native),
                           offsetof(sockaddr_un, sun_path) + path.size() + 1);
    const result<address> again = address::parse(original.to_string());
    ASSERT_TRUE(again) << original.to_string();
    const std::string found = reinterpret_cast<const sockaddr_un*>(again->native())->sun_path;
    EXPECT_TRUE(found == path || found == "./" + path) << '"' << path << "\" became " << found;
  }
}

FAULT(Address, APaddedAbstractNameLeadsBackToItsSocket) {
  sockaddr_un native{};
  native.sun_family = AF_UNIX;
  std::snprintf(native.sun_path + 1, 60, "evloom-test-%d", getpid());
  loop own;
  const address padded(reinterpret_cast<sockaddr*>(&native), sizeof native);
  const listener server = own.run(listen(padded)).value();
  const address where = server.local_address().value();
  EXPECT_TRUE(own.run(connect(where)));
  EXPECT_TRUE(own.run(connect(where.to_string())));
}

FAULT(Connection, KeepsItsPeersAddressAfterAReset) {
  loop own;
  listener door = listen_locally(own);
  for (const bool before_accept : {true, false}) {
    connection client = own.run(connect(door.local_address().value())).value();
    const address from = client.local_address().value();
    own.run(write_text(client, "FLUSHALL\r\n"));
    if (before_accept) client.reset();
    connection server = own.run(door.accept()).value();
    client.reset();
    EXPECT_EQ(own.run(read_text(server)), "FLUSHALL\r\n");
    EXPECT_EQ(own.run(read_text(server)), "<ECONNRESET>");
    EXPECT_EQ(server.peer_address().value().to_string(), from.to_string());
  }
}

FAULT(Connection, KeepsTheServersAddressAfterAReset) {
  loop own;
  auto [client, server] = own.run(tcp_pair());
  const address to = server.local_address().value();
  server.reset();
  EXPECT_EQ(own.run(read_text(client)), "<ECONNRESET>");
  EXPECT_EQ(client.peer_address().value().to_string(), to.to_string());
}

task<int> count_successes(address where, int attempts) {
  const auto end = loop_clock::now() + 6s;
  int made = 0;
  while (attempts-- != 0 && loop_clock::now() < end) {
    result<connection> link = co_await connect(where);
    if (link) link->reset();
    made += link.has_value();
  }
  co_return made;
}

FAULT(Slow, ConnectNeverReachesItself) {
  loop own;
  // A connection holds the port, so that no other program can start listening on it.
  const listener server = listen_locally(own);
  const connection holder = own.run(connect(server.local_address().value())).value();
  EXPECT_EQ(own.run(count_successes(holder.local_address().value(), 60'000)), 0);
}

FAULT(Connection, SendingAFileReportsAResetAsSuch) {
  const test::scratch_folder folder;
  test::append_to_file(folder / "bulk", pattern(100'000));
  loop own;
  file source = own.run(file::open(folder / "bulk")).value();
  auto [near, far] = own.run(tcp_pair());
  far.reset();
  own.run(wait_readable(near.native())).value();
  std::uint64_t offset = 0;
  EXPECT_EQ(name_of(own.run(near.send_file(source, offset, 100'000)).error()), "<ECONNRESET>");
  EXPECT_EQ(offset, 0U);
}

FAULT(Connection, WaitsForRoomAtAFullListener) {
  const test::scratch_folder folder;
  loop own;
  listener door = own.run(listen(folder / "door", {.backlog = 1})).value();
  std::vector<connection> clients;
  for (int count = 0; count < 5; ++count) {
    own.spawn([&]() -> task<> {
      result<connection> made = co_await connect(folder / "door");
      clients.push_back(std::move(made).value());
    });
  }
  own.run(sleep_for(20ms));
  EXPECT_LT(clients.size(), 5U);
  for (int count = 0; count < 5; ++count) own.run(door.accept()).value();
  own.run();
  EXPECT_EQ(clients.size(), 5U);
}

FAULT(Listener, OnAUnixSocketSplitsIntoOneBacklog) {
  const test::scratch_folder folder;
  loop own;
  listener door = own.run(listen(folder / "door")).value();
  std::vector<listener> doors = std::move(door).split(2).value();
  for (listener& each : doors) {
    const connection client = own.run(connect(folder / "door")).value();
    EXPECT_TRUE(own.run(each.accept()));
  }
  EXPECT_EQ(std::move(doors[0]).split(0).error(), std::errc::invalid_argument);
}

FAULT(Listener, FreesItsAddressAsItClosesThoughAnAcceptWaits) {
  for (const bool ahead : {false, true}) {
    loop own;
    listener door = listen_locally(own);
    const address where = door.local_address().value();
    if (ahead) door.accept_ahead();
    own.spawn([&]() -> task<> { EXPECT_EQ((co_await door.accept()).error(), errc::closed); });
    settle(own);
    door.close();
    const test::descriptor again(need(socket(AF_INET, SOCK_STREAM, 0)));
    EXPECT_EQ(bind(again, where.native(), where.native_size()), 0);
    own.run();
  }
}

FAULT(Listener, ClosesTheConnectionsThatItTookAhead) {
  loop own;
  listener door = listen_locally(own);
  door.accept_ahead();
  std::vector<connection> clients;
  own.spawn([&]() -> task<> { (co_await door.accept()).value(); });
  settle(own);
  while (clients.size() < 40)
    clients.push_back(own.run(connect(door.local_address().value())).value());
  door.close();
  for (connection& each : clients) {
    const std::string end = own.run(read_text(each));
    EXPECT_TRUE(end == "<end>" || end == "<ECONNRESET>") << end;
  }
}

FAULT(Datagram, SendingReportsWhatTheKernelRefuses) {
  loop own;
  datagram_socket socket = bind_locally(own);
  const address where = socket.local_address().value();
  const std::string too_long(70'000, 'x');
  const std::array<outgoing_datagram, 1> batch{{{too_long, where}}};
  EXPECT_EQ(name_of(own.run(socket.send(too_long, where)).error()), "<EMSGSIZE>");
  EXPECT_EQ(name_of(own.run(socket.send_batch(batch)).error()), "<EMSGSIZE>");
  EXPECT_EQ(name_of(own.run(socket.send("fits", where)).error()), "<success>");
}

FAULT(Resolve, DoesNotBlameTheNameForALackOfDescriptors) {
  loop own;
  auto taken = use_up_descriptors();
  for (int round = 0; round < 2; ++round) {
    EXPECT_NE(own.run(resolve("localhost:80")).error(), errc::host_not_found);
    EXPECT_NE(own.run(resolve("127.0.0.1:http")).error(), errc::bad_port);
    EXPECT_NE(own.run(listen("localhost:0")).error(), errc::host_not_found);
  }
  taken.clear();
  EXPECT_EQ(name_of(own.run(listen("localhost:0")).error()), "<success>");
}

std::size_t heap_in_use() {
  const auto figures = mallinfo2();
  return figures.uordblks + figures.hblkhd;
}

FAULT(Reader, GivesMemoryBackAfterOneLargeValue) {
  constexpr std::size_t large = 32 << 20;
  if (const auto probe = std::make_unique<char[]>(1 << 20); heap_in_use() < 1 << 20) {
    skip("this allocator does not answer mallinfo2");
  }
  // With a tail, the reader is never empty.
  for (const std::string_view tail : {"", "PI"}) {
    loop own;
    pipe_ends link = make_link(own, link_kind::unix_socket);
    buffered_reader reader(link.reader, 512 << 20);
    const std::string ping = tail.empty() ? "PING\n" : "NG\nPI";
    {
      const std::string value = std::string(large, 'x').append(tail);
      get<1>(own.run(all_of(write_text(link.writer, value), reader.read_exactly(large)))).value();
    }
    for (int count = 0; count < 100; ++count) {
      put(link.writer.native(), ping);
      ASSERT_EQ(own.run(reader.read_line()).value(), "PING");
    }
    EXPECT_LE(heap_in_use() >> 20, 4U);
  }
}

// Passes bytes on only when it is flushed.
class buffering_writer {
 public:
  explicit buffering_writer(byte_stream& below) : below_(below) {}

  task<result<std::size_t>> write_some(const_buffer bytes) {
    held_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    co_return bytes.size();
  }
  task<result<void>> write_all(const_buffer bytes) {
    co_return (co_await write_some(bytes)).error();
  }
  task<result<void>> flush() {
    const std::string going = std::exchange(held_, {});
    co_return co_await below_.write_all(going);
  }

 private:
  byte_stream& below_;
  std::string held_;
};

FAULT(Copy, FlushesAWriterThatBuffersBeforeItWaitsAndBeforeItEnds) {
  loop own;
  pipe_ends input = make_pipe().value();
  pipe_ends output = make_pipe().value();
  buffered_reader reader(input.reader);
  buffering_writer sink(output.writer);
  result<std::uint64_t> total = errc::busy;
  own.spawn([&]() -> task<> { total = co_await copy(reader, sink); });
  put(input.writer.native(), "question");
  EXPECT_EQ(own.run(read_text(output.reader)), "question");
  put(input.writer.native(), "last");
  input.writer.close();
  own.run();
  EXPECT_EQ(total.value(), 12U);
  EXPECT_EQ(own.run(read_text(output.reader)), "last");
}

FAULT(Copy, ReportsAFailedFlush) {
  loop own;
  pipe_ends input = make_pipe().value();
  byte_stream unheard = make_pipe().value().writer;
  buffered_reader reader(input.reader);
  buffering_writer sink(unheard);
  put(input.writer.native(), "x");
  EXPECT_EQ(name_of(own.run(copy(reader, sink)).error()), "<EPIPE>");
}

task<> flood(byte_stream& sink, std::string_view block) {
  for (;;) co_await write_text(sink, block);
}

// Each way of writing, to a peer that has gone or that goes while the write waits.
void write_to_lost_peers() {
  const std::string bulk(1 << 20, 'x');
  const std::array<const_buffer, 2> pieces{bulk, bulk};
  const test::scratch_folder folder;
  test::append_to_file(folder / "bulk", bulk);
  loop own;
  const std::function<std::error_code(connection&, byte_stream&)> ways[] = {
      [&](connection&, byte_stream& sink) { return own.run(sink.write_some(bulk)).error(); },
      [&](connection&, byte_stream& sink) { return own.run(sink.write_all(bulk)).error(); },
      [&](connection&, byte_stream& sink) { return own.run(sink.write_all(pieces)).error(); },
      [&](connection&, byte_stream& sink) {
        pipe_ends feed = make_link(own, link_kind::unix_socket);
        buffered_reader reader(feed.reader);
        const auto ended = own.run(any_of(copy(reader, sink), flood(feed.writer, bulk)));
        return get<0>(ended)->error();
      },
      [&](connection& socket, byte_stream& sink) {
        if (!socket.is_open()) return own.run(sink.write_some(bulk)).error();
        file source = own.run(file::open(folder / "bulk")).value();
        std::uint64_t offset = 0;
        return own.run(socket.send_file(source, offset, bulk.size())).error();
      },
  };
  for (const auto& write_once : ways) {
    for (int variant = 0; variant < 8; ++variant) {
      SCOPED_TRACE(std::to_string(&write_once - ways) + ", " + std::to_string(variant));
      const link_kind kind = every_link[variant / 2 % 3];
      pipe_ends link = make_link(own, kind);
      if (variant >= 6) need(fcntl(link.writer.native(), F_SETFL, 0));
      byte_stream sink = byte_stream::adopt(dup(link.writer.native())).value();
      connection socket;
      if (kind != link_kind::pipe) socket = connection::adopt(dup(sink.native())).value();
      timer_watcher leaving(own, 1ms, [&] { link.reader.close(); });
      if (variant % 2 == 0) link.reader.close();
      for (int tries = 0; write_once(socket, sink) != std::errc::broken_pipe;) {
        ASSERT_LT(++tries, 1000);
      }
    }
  }
}

bool sigpipe_is_pending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGPIPE) == 1;
}

bool block_sigpipe() {
  sigset_t one;
  sigset_t earlier;
  sigemptyset(&one);
  sigaddset(&one, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &one, &earlier);
  return sigismember(&earlier, SIGPIPE) == 1;
}

FAULT(Sigpipe, IsRaisedByNoWrite) {
  ASSERT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
  write_to_lost_peers();
  EXPECT_FALSE(block_sigpipe());
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

FAULT(Sigpipe, IsNotLeftPendingForAProgramThatBlocksIt) {
  block_sigpipe();
  write_to_lost_peers();
  EXPECT_FALSE(sigpipe_is_pending());
  EXPECT_TRUE(block_sigpipe());
}

FAULT(Sigpipe, OfTheProgramsOwnStaysPending) {
  block_sigpipe();
  raise(SIGPIPE);
  pipe_ends ends = make_pipe().value();
  const std::string bulk(1 << 20, 'x');
  EXPECT_LT(run(ends.writer.write_some(bulk)).value(), bulk.size());
  EXPECT_TRUE(sigpipe_is_pending());
  write_to_lost_peers();
  EXPECT_TRUE(sigpipe_is_pending());
}

}  // namespace
}  // namespace evloom
