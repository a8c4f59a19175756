// Socket options.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "kit.hpp"

namespace evloom {
namespace {

namespace option = socket_option;

static_assert(std::is_trivially_destructible_v<listen_options>);
static_assert(std::is_trivially_destructible_v<connection::connect_options>);
static_assert(std::is_trivially_destructible_v<loop_options>);

template <class Socket>
int kernel_says(const Socket& socket, int level, int name) {
  if (test::is_simulated()) return socket.get_option(option::option<int>(level, name)).value();
  int value = -1;
  socklen_t size = sizeof value;
  EXPECT_EQ(getsockopt(socket.native(), level, name, &value, &size), 0);
  return value;
}

template <class Socket, class Value>
void check(Socket& socket, const option::option<Value>& named, Value value, int level, int name,
           int expected) {
  SCOPED_TRACE("level " + std::to_string(level) + ", name " + std::to_string(name));
  EXPECT_NE(kernel_says(socket, level, name), expected);
  EXPECT_TRUE(socket.set_option(named(value)));
  EXPECT_EQ(kernel_says(socket, level, name), expected);
  EXPECT_TRUE(socket.get_option(named).value() == value);
}

class Options : public on_loop {};

TEST_F(Options, EachNameReachesItsOption) {
  auto [peer, other] = must(tcp_pair());
  check(peer, option::no_delay, false, IPPROTO_TCP, TCP_NODELAY, 0);
  check(peer, option::cork, true, IPPROTO_TCP, TCP_CORK, 1);
  check(peer, option::keep_alive, true, SOL_SOCKET, SO_KEEPALIVE, 1);
  check(peer, option::keep_alive_idle, 120s, IPPROTO_TCP, TCP_KEEPIDLE, 120);
  check(peer, option::keep_alive_interval, 7s, IPPROTO_TCP, TCP_KEEPINTVL, 7);
  check(peer, option::keep_alive_probes, 2, IPPROTO_TCP, TCP_KEEPCNT, 2);
  check(peer, option::user_timeout, 1500ms, IPPROTO_TCP, TCP_USER_TIMEOUT, 1500);
  check(peer, option::unsent_limit, 5000, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 5000);
  check(peer, option::reuse_address, true, SOL_SOCKET, SO_REUSEADDR, 1);
  check(peer, option::reuse_port, true, SOL_SOCKET, SO_REUSEPORT, 1);
  check(peer, option::free_bind, true, IPPROTO_IP, IP_FREEBIND, 1);
  check(peer, option::hops, 5, IPPROTO_IP, IP_TTL, 5);
  check(peer, option::traffic_class, 32, IPPROTO_IP, IP_TOS, 32);
  EXPECT_TRUE(peer.set_option(option::send_buffer(20000)));
  EXPECT_EQ(kernel_says(peer, SOL_SOCKET, SO_SNDBUF), 40000);
  EXPECT_TRUE(peer.set_option(option::congestion_control("reno")));
  EXPECT_EQ(peer.get_option(option::congestion_control).value(), "reno");

  datagram_socket socket = udp();
  check(socket, option::broadcast, true, SOL_SOCKET, SO_BROADCAST, 1);
  check(socket, option::multicast_hops, 0, IPPROTO_IP, IP_MULTICAST_TTL, 0);
  check(socket, option::multicast_loop, false, IPPROTO_IP, IP_MULTICAST_LOOP, 0);
  EXPECT_TRUE(socket.set_option(option::device("lo")));
  EXPECT_EQ(socket.get_option(option::device).value(), "lo");
}

TEST_F(Options, AnIpv6SocketGetsBothFamiliesOptions) {
  if (lacks_ipv6()) GTEST_SKIP() << "needs IPv6";
  datagram_socket socket = udp("[::1]:0");
  check(socket, option::hops, 5, IPPROTO_IPV6, IPV6_UNICAST_HOPS, 5);
  check(socket, option::traffic_class, 32, IPPROTO_IPV6, IPV6_TCLASS, 32);
  check(socket, option::multicast_hops, 0, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 0);
  check(socket, option::multicast_loop, false, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0);
  EXPECT_EQ(kernel_says(socket, IPPROTO_IP, IP_TTL), 5);
}

TEST_F(Options, AnyOptionCanBeNamedAndBadOnesAreRefused) {
  auto [peer, other] = must(tcp_pair());
  constexpr option::option<linger> lingering(SOL_SOCKET, SO_LINGER);
  EXPECT_TRUE(peer.set_option(lingering({1, 0})));
  EXPECT_EQ(peer.get_option(lingering)->l_onoff, 1);
  const std::chrono::milliseconds wrapping((1LL << 32) + 5);
  EXPECT_EQ(peer.set_option(option::user_timeout(wrapping)).error(), std::errc::invalid_argument);
  EXPECT_EQ(peer.set_option(option::device(std::string(300, 'x'))).error(),
            std::errc::invalid_argument);
  EXPECT_EQ(await(listen("127.0.0.1:0", {.options = option::hops(999)})).error(),
            std::errc::invalid_argument);
  peer.close();
  EXPECT_EQ(peer.set_option(option::cork(true)).error(), errc::closed);
  EXPECT_EQ(peer.get_option(option::cork).error(), errc::closed);

  option::list full;
  for (int count = 0; count != 25; ++count) full.add(option::hops(1));
  EXPECT_THROW(full.add(option::hops(1)), std::length_error);
}

TEST_F(Options, AreSetBeforeBindingAndConnecting) {
  const auto body = []() -> task<> {
    listener door =
        (co_await listen("127.0.0.1:0", {.options = {option::keep_alive(true), option::hops(9)}}))
            .value();
    const address from = at("127.0.0.5");
    const connection client =
        (co_await connect(address_of(door), {.from = from, .options = option::no_delay(false)}))
            .value();
    const connection server = (co_await door.accept()).value();
    EXPECT_FALSE(client.get_option(option::no_delay).value());
    EXPECT_EQ(server.get_option(option::hops).value(), 9);
    EXPECT_EQ(host_of(server.peer_address().value()), "127.0.0.5");
    const address any = at("");
    EXPECT_TRUE((co_await connect(address_of(door), {.from = any})).has_value());
  };
  must(body());
  const datagram_socket::bind_options shared{.options = option::reuse_port(true)};
  const datagram_socket first = must(datagram_socket::bind("127.0.0.1:0", shared));
  EXPECT_TRUE(await(datagram_socket::bind(address_of(first), shared)));
  EXPECT_EQ(await(datagram_socket::bind(address_of(first))).error(), std::errc::address_in_use);
}

TEST_F(Options, SurviveASplit) {
  listener whole =
      must(listen("127.0.0.1:0", {.options = {option::receive_buffer(30000), option::hops(3)}}));
  EXPECT_TRUE(whole.set_option(option::hops(4)));
  EXPECT_TRUE(whole.set_option(option::reuse_port(false)));
  const std::function split = [&] { return std::move(whole).split(3); };
  for (const listener& each : must(calling(split))) {
    EXPECT_EQ(kernel_says(each, SOL_SOCKET, SO_RCVBUF), 60000);
    EXPECT_EQ(each.get_option(option::hops).value(), 4);
  }
}

TEST_F(Options, AnAdoptedIpv6OnlyListenerStaysSoWhenSplit) {
  if (lacks_ipv6()) GTEST_SKIP() << "needs IPv6";
  const listener made = must(listen(":0", {.options = option::ipv6_only(true)}));
  for (const listener& each : listener::adopt(dup(made.native())).value().split(2).value()) {
    EXPECT_TRUE(each.get_option(option::ipv6_only).value());
  }
}

}  // namespace
}  // namespace evloom
