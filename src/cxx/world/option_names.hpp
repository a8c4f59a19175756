// Part of the seam: the names for world::set_option and get_option that differ between systems.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace evloom::detail {

#ifdef __linux__
inline constexpr bool on_linux = true;
#else
inline constexpr bool on_linux = false;
#endif

// Elsewhere, SO_REUSEPORT gives every client to one of the listeners.
inline constexpr bool reuse_port_spreads_clients = !EVLOOM_CXX_PORTABLE;

namespace option_name {

// A world refuses it with ENOPROTOOPT.
inline constexpr int absent = -1;

#ifdef __linux__
inline constexpr int bind_without_port = IP_BIND_ADDRESS_NO_PORT;
inline constexpr int device = SO_BINDTODEVICE;
inline constexpr int user_timeout = TCP_USER_TIMEOUT;
inline constexpr int pass_credentials = SO_PASSCRED;
// Every world answers these two at SOL_SOCKET: with an int, and with unix_domain::credentials.
inline constexpr int domain = SO_DOMAIN;
inline constexpr int peer_credentials = SO_PEERCRED;
#else
inline constexpr int bind_without_port = absent;
inline constexpr int device = absent;
inline constexpr int user_timeout = absent;
inline constexpr int pass_credentials = absent;
inline constexpr int domain = -2;
inline constexpr int peer_credentials = -3;
#endif

#if defined(IP_FREEBIND)
inline constexpr int free_bind = IP_FREEBIND;
#elif defined(IP_BINDANY)
inline constexpr int free_bind = IP_BINDANY;
#else
inline constexpr int free_bind = absent;
#endif

#if defined(TCP_CORK)
inline constexpr int cork = TCP_CORK;
#elif defined(TCP_NOPUSH)
inline constexpr int cork = TCP_NOPUSH;
#else
inline constexpr int cork = absent;
#endif

#if defined(TCP_KEEPIDLE)
inline constexpr int keep_alive_idle = TCP_KEEPIDLE;
#elif defined(TCP_KEEPALIVE)
inline constexpr int keep_alive_idle = TCP_KEEPALIVE;
#else
inline constexpr int keep_alive_idle = absent;
#endif

#if defined(TCP_NOTSENT_LOWAT)
inline constexpr int unsent_limit = TCP_NOTSENT_LOWAT;
#else
inline constexpr int unsent_limit = absent;
#endif

#if defined(TCP_CONGESTION)
inline constexpr int congestion_control = TCP_CONGESTION;
#else
inline constexpr int congestion_control = absent;
#endif

}  // namespace option_name

}  // namespace evloom::detail
