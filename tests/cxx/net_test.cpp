// Addresses, names, connections, listeners and datagrams.
#include <dlfcn.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <atomic>
#include <cstring>

#include "helpers.hpp"

namespace {

// Futex-backed, and never destroyed: an abandoned lookup may still be waiting on it.
std::atomic<bool> slow_name_released;
std::atomic<int> slow_lookups;

}  // namespace

// Stands in for the name server, so that no test sends a query. Names under .test are made up;
// only localhost and numbers reach the C library.
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view name = host != nullptr ? host : "localhost";
  if (name == "localhost") return real(host, service, hints, found);
  if (name == "slow.test") {
    ++slow_lookups;
    slow_name_released.wait(false);
    --slow_lookups;
  }
  if (name != "two.test") return name == "broken.test" ? EAI_AGAIN : EAI_NONAME;
  if (const int status = real("127.0.0.2", service, hints, found)) return status;
  addrinfo* last = *found;
  while (last->ai_next != nullptr) last = last->ai_next;
  return real("127.0.0.1", service, hints, &last->ai_next);
}

namespace evloom {
namespace {

std::string port_of(const listener& door) { return std::to_string(door.local_address()->port()); }

bool has_ipv6() { return step(listen("[::1]:0")).has_value(); }

TEST(Address, ReadsWhatPeopleWrite) {
  for (const auto& [text, clean] : std::initializer_list<std::pair<const char*, const char*>>{
           {"127.0.0.1:80", "127.0.0.1:80"},
           {" 127.0.0.1 : 080\n", "127.0.0.1:80"},
           {"10.0.0.1:0x1F90", "10.0.0.1:8080"},
           {"[::1]:65535", "[::1]:65535"},
           {"[FE80::A%3]:0", "[fe80::a%3]:0"},
           {"[::ffff:1.2.3.4]:5", "1.2.3.4:5"},
           {":8080", "[::]:8080"},
           {"*:8080", "[::]:8080"},
           {"/run/App.sock", "unix:/run/App.sock"},
           {"UNIX:app.sock", "unix:app.sock"},
           {"unix:///run/a", "unix:/run/a"},
           {"unix:@Name", "unix:@Name"}}) {
    const result<address> parsed = address::parse(text);
    ASSERT_TRUE(parsed) << text;
    EXPECT_EQ(parsed->to_string(), clean);
    EXPECT_TRUE(*parsed == *address::parse(clean)) << text;
  }
}

TEST(Address, NamesTheCauseOfARefusal) {
  const std::string long_name = std::string(300, 'a').append(":80");
  const std::string long_path(108, '/');
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string_view, errc>>{
           {"", errc::missing_port},
           {"8080", errc::missing_port},
           {"localhost:", errc::missing_port},
           {"[::1]", errc::missing_port},
           {"1.2.3.4:65536", errc::bad_port},
           {"1.2.3.4:-1", errc::bad_port},
           {"1.2.3.4:80x", errc::bad_port},
           {"::1:80", errc::missing_brackets},
           {"[::1:80", errc::bad_host},
           {"[]:80", errc::bad_host},
           {"[::g]:80", errc::bad_host},
           {"256.1.1.1:80", errc::bad_host},
           {"a b:80", errc::bad_host},
           {std::string_view("1.2.3.4\0x:80", 12), errc::bad_host},
           {long_name, errc::bad_host},
           {"http://localhost:80", errc::unexpected_scheme},
           {"unix://./app.sock", errc::unexpected_scheme},
           {"unix://app.sock", errc::unexpected_scheme},
           {"unix:", errc::bad_path},
           {long_path, errc::bad_path},
           {"localhost:80", errc::not_numeric}}) {
    EXPECT_EQ(address::parse(text).error(), cause) << text;
  }
}

TEST(Resolve, AsksTheSystemAndNamesFailures) {
  EXPECT_EQ(run(resolve("LocalHost:80")).value().at(0).port(), 80);
  EXPECT_EQ(run(resolve("two.test:1")).value().size(), 2U);
  EXPECT_EQ(run(resolve("none.test:80")).error(), errc::host_not_found);
  EXPECT_EQ(run(connect("broken.test:80")).error(), errc::resolver_failed);
  EXPECT_EQ(run(listen("localhost:no-such-service")).error(), errc::bad_port);
}

TEST(Resolve, ASilentNameServerHoldsUpNeitherATimeoutNorTheLoopsEnd) {
  slow_name_released = false;
  EXPECT_EQ(run(with_timeout(5ms, connect("slow.test:80"))).error(), std::errc::timed_out);
  slow_name_released = true;
  slow_name_released.notify_all();
}

TEST(Resolve, WorksInAChildThatWasForkedWhileEveryThreadWasBusy) {
#ifdef EVLOOM_TEST_UNDER_TSAN
  GTEST_SKIP() << "TSan allows no new thread after such a fork";
#endif
  constexpr int resolver_threads = 16;
  slow_name_released = false;
  loop parent;
  for (int count = 0; count < resolver_threads; ++count) {
    parent.spawn([]() -> task<> { (void)co_await resolve("slow.test:80"); });
  }
  while (slow_lookups < resolver_threads) parent.run(sleep_for(1ms));
  EXPECT_TRUE(test::run_in_child([] {
    EXPECT_EQ(run(with_timeout(10s, resolve("none.test:80"))).error(), errc::host_not_found);
  }));
  slow_name_released = true;
  slow_name_released.notify_all();
}

task<> greet_with_half_close(listener& door, std::string where) {
  auto [made, accepted] = co_await all_of(connect(std::move(where)), door.accept());
  connection client = std::move(made).value();
  connection server = std::move(accepted).value();
  EXPECT_EQ(client.local_address()->to_string(), server.peer_address()->to_string());
  (co_await client.write_all("hello")).value();
  client.shutdown_write().value();
  const std::string question = co_await read_everything(server);
  (co_await server.write_all(question + " again")).value();
  server.close();
  const std::string answer = co_await read_everything(client);
  EXPECT_EQ(answer, "hello again");
}

TEST(Connection, WorksOverEveryFamily) {
  const test::either_folder folder;
  strings places{"127.0.0.1:0", "localhost:0", folder / "socket",
                 "unix:@evloom-test-" + std::to_string(getpid())};
  if (has_ipv6()) places.emplace_back("[::1]:0");
  for (const std::string& place : places) {
    listener door = step(listen(place)).value(place);
    step(greet_with_half_close(door, door.local_address()->to_string()));
  }
}

TEST(Connection, AnOmittedHostTakesBothFamilies) {
  listener door = step(listen(":0")).value();
  step(greet_with_half_close(door, "127.0.0.1:" + port_of(door)));
  step(greet_with_half_close(door, ":" + port_of(door)));
  if (has_ipv6()) step(greet_with_half_close(door, "[::1]:" + port_of(door)));
}

TEST(Connection, TriesEachAddressAndReportsARefusal) {
  listener door = run(listen("127.0.0.1:0")).value();
  const std::string port = port_of(door);
  run(greet_with_half_close(door, "two.test:" + port));
  EXPECT_EQ(run(listen("127.0.0.1:" + port)).error(), std::errc::address_in_use);
  EXPECT_EQ(run(connect("127.0.0.2:" + port)).error(), std::errc::connection_refused);
}

TEST(Connection, PassesOverAnAddressThatDoesNotAnswer) {
  test_loop loop(100ms);
  listener door = loop.run(listen("127.0.0.1:0")).value();
  // With its backlog full, a listener drops new clients' packets.
  const listener silent = loop.run(listen("127.0.0.2:" + port_of(door), {.backlog = 0})).value();
  const connection filler = loop.run(connect(*silent.local_address())).value();
  loop.run(wait_readable(silent.native())).value();
  const connection made = loop.run(connect("two.test:" + port_of(door))).value();
  EXPECT_TRUE(*made.peer_address() == *door.local_address());
  EXPECT_GE(loop.now().time_since_epoch(), 250ms);
  EXPECT_LT(loop.now().time_since_epoch(), 300ms);
}

TEST(Connection, ResetIsAnErrorForThePeer) {
  auto [client, server] = step(tcp_pair());
  server.reset();
  std::array<char, 1> buffer{};
  EXPECT_EQ(step(client.read_some(buffer)).error(), std::errc::connection_reset);
}

TEST(Listener, ReplacesOnlyAStaleSocketFile) {
  const test::either_folder folder;
  test::add_to_file(folder / "file", "precious");
  EXPECT_EQ(step(listen(folder / "file")).error(), std::errc::address_in_use);
  listener first = step(listen(folder / "socket")).value();
  EXPECT_EQ(step(listen(folder / "socket")).error(), std::errc::address_in_use);
  EXPECT_FALSE(step(with_timeout(0s, first.accept())));
  first.close();
  EXPECT_TRUE(step(listen(folder / "socket")));
}

TEST(Listener, ThatWasAdoptedAlsoTurnsOffNagle) {
  const int number = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const address any_port = *address::parse("127.0.0.1:0");
  ASSERT_EQ(bind(number, any_port.native(), any_port.native_size()), 0);
  ASSERT_EQ(::listen(number, 1), 0);
  listener door = listener::adopt(number).value();
  const auto [client, server] = run(all_of(connect(*door.local_address()), door.accept()));
  int no_delay = 0;
  socklen_t size = sizeof no_delay;
  ASSERT_EQ(getsockopt(server->native(), IPPROTO_TCP, TCP_NODELAY, &no_delay, &size), 0);
  EXPECT_NE(no_delay, 0);
}

TEST(Listener, ClosingEndsAnAccept) {
  run_real([]() -> task<> {
    std::optional<listener> door = (co_await listen("127.0.0.1:0")).value();
    const auto destroy = [&]() -> task<> {
      co_await yield();
      door.reset();
    };
    const auto [accepted, destroyed] = co_await all_of(door->accept(), destroy());
    EXPECT_EQ(accepted.error(), errc::closed);
  });
}

TEST(Listener, SurvivesRunningOutOfDescriptorsWithoutSpinning) {
#ifdef EVLOOM_TEST_UNDER_UBSAN
  GTEST_SKIP() << "UBSan needs a pipe of its own to check a virtual call";
#endif

  run_real([]() -> task<> {
    listener door = (co_await listen("127.0.0.1:0")).value();
    const connection client = (co_await connect(*door.local_address())).value();
    const auto scarcity = [](duration time) -> task<> {
      rlimit usual{};
      getrlimit(RLIMIT_NOFILE, &usual);
      const rlimit lowered{3, usual.rlim_max};
      EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
      co_await sleep_for(time);
      setrlimit(RLIMIT_NOFILE, &usual);
    };

    const unsigned before = ev_iteration(loop::current().native());
    const auto start = loop_clock::now();
    const auto [ended, accepted] = co_await all_of(scarcity(100ms), door.accept());
    EXPECT_TRUE(*accepted->peer_address() == *client.local_address());
    EXPECT_GE(loop_clock::now() - start, 100ms);
    EXPECT_LT(ev_iteration(loop::current().native()) - before, 100U);
  });
}

TEST(Listener, SplitsAcrossThreads) {
  constexpr int clients = 64;
  listener whole = run(listen("127.0.0.1:0")).value();
  const address where = *whole.local_address();
  std::vector<listener> doors = std::move(whole).split(2).value();
  EXPECT_EQ(run(listen(where)).error(), std::errc::address_in_use);
  const auto serve = [&](std::size_t index) -> task<> {
    for (const std::string name = std::to_string(index);;) {
      connection peer = (co_await doors[index].accept()).value();
      (co_await peer.write_all(name)).value();
    }
  };
  std::string answers;
  const auto ask = [&]() -> task<> {
    for (int count = 0; count < clients; ++count) {
      connection server = (co_await connect(where)).value();
      answers += co_await read_everything(server);
    }
  };
  run(any_of(on_threads(2, serve), ask()));
  EXPECT_EQ(answers.size(), clients);
  EXPECT_TRUE(contains(answers, "0"));
  EXPECT_TRUE(contains(answers, "1"));
}

TEST(Listener, ServesNineThousandConnectionsAtOnce) {
  constexpr int count = 9000;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_max < 2 * count + 100) {
    GTEST_SKIP() << "needs " << 2 * count + 100 << " descriptors";
  }
  listener door = step(listen("127.0.0.1:0")).value();
  int accepted = 0;
  int echoed = 0;
  event all_connected;
  semaphore connecting(100);
  const auto echo = [](connection peer) -> task<> {
    std::array<char, 16> buffer{};
    while (const auto size = co_await peer.read_some(buffer)) {
      (co_await peer.write_all({buffer.data(), *size})).value();
    }
  };
  const auto client = [&](int number) -> task<> {
    semaphore::permit turn = co_await connecting.acquire();
    connection server = (co_await connect(*door.local_address())).value();
    turn.release();
    co_await all_connected.wait();
    const std::string text = std::to_string(number);
    (co_await server.write_all(text)).value();
    buffered_reader reader(server);
    const auto answer = co_await reader.read_exactly(text.size());
    echoed += answer.value() == text;
    // A reset leaves no port in TIME_WAIT for the next test run.
    server.reset();
  };
  const auto body = [&](scope& tasks) -> task<> {
    for (int number = 0; number < count; ++number) tasks.spawn(client, number);
    for (; accepted < count; ++accepted) tasks.spawn(echo, (co_await door.accept()).value());
    EXPECT_EQ(tasks.size(), 2U * count);
    all_connected.set();
  };
  EXPECT_TRUE(step(with_timeout(120s, with_scope(body))));
  EXPECT_EQ(echoed, count);
}

TEST(Datagram, KeepsBoundariesSendersAndBatches) {
  const test::either_folder folder;
  const auto exchange = [](std::string here, std::string there) -> task<> {
    datagram_socket sender = (co_await datagram_socket::bind(std::move(here))).value();
    datagram_socket receiver = (co_await datagram_socket::bind(std::move(there))).value();
    const address target = *receiver.local_address();
    std::array<std::array<char, 4>, 8> buffers{};
    const auto [one, sent] =
        co_await all_of(receiver.receive(buffers[0]), sender.send("ab", target));
    EXPECT_EQ(one->size, 2U);
    EXPECT_TRUE(one->sender == *sender.local_address());

    const std::array<outgoing_datagram, 3> out{{{"x", target}, {"", target}, {"too long", target}}};
    const auto count = co_await sender.send_batch(out);
    EXPECT_EQ(count.value(), 3U);
    std::array<incoming_datagram, 8> in;
    for (std::size_t index = 0; index < in.size(); ++index) in[index].buffer = buffers[index];
    for (std::size_t got = 0; got < 3;) {
      got += (co_await receiver.receive_batch(std::span(in).subspan(got))).value();
    }
    EXPECT_TRUE(in[0].size == 1 && buffers[0][0] == 'x' && !in[0].truncated);
    EXPECT_EQ(in[1].size, 0U);
    EXPECT_TRUE(in[2].size == 4 && in[2].truncated);
  };
  step(exchange("localhost:0", "127.0.0.1:0"));
  step(exchange(folder / "a", folder / "b"));
  if (has_ipv6()) step(exchange("[::1]:0", "[::1]:0"));
}

TEST(Datagram, WaitsForAFullUnixReceiverWithoutSpinning) {
  run_real([]() -> task<> {
    const test::either_folder folder;
    datagram_socket sender = (co_await datagram_socket::bind(folder / "a")).value();
    datagram_socket receiver = (co_await datagram_socket::bind(folder / "b")).value();
    const auto flood = [&]() -> task<> {
      for (;;) (co_await sender.send("x", *receiver.local_address())).value();
    };
    const unsigned before = ev_iteration(loop::current().native());
    const auto flooded = co_await with_timeout(50ms, flood());
    EXPECT_EQ(flooded.error(), std::errc::timed_out);
    EXPECT_LT(ev_iteration(loop::current().native()) - before, 500U);
  });
}

}  // namespace
}  // namespace evloom
