// Names come from the simulation's own tables, never from the machine's.
#include <charconv>

#include "sim/host/host_world.hpp"

namespace evloom::detail::simulated {

task<result<std::vector<address>>> host_world::look_up(std::string host, std::string service) {
  const result<std::uint16_t> port = port_of(service);
  if (!port) co_return port.error();
  if (owner_ == nullptr) co_return errc::resolver_failed;
  const std::string name = network::canonical(host);
  std::vector<ip> found{ip::any(true), ip::any(false)};
  if (name == "localhost") {
    found = {ip::loopback(true)};
  } else if (!name.empty()) {
    // A round trip to a name server that no fault reaches.
    const network& net = kernel().net;
    co_await sleep_for(2 * net.settings.link.latency);
    const auto known = net.names.find(name);
    if (known == net.names.end() || known->second.empty()) co_return errc::host_not_found;
    found = known->second;
  }
  std::vector<address> all;
  all.reserve(found.size());
  for (const ip& each : found) all.push_back(place{each, *port}.to_address());
  co_return all;
}

result<std::uint16_t> host_world::port_of(const std::string& service) noexcept {
  static constexpr std::pair<std::string_view, std::uint16_t> well_known[] = {
      {"echo", 7},    {"ftp", 21},          {"ssh", 22},     {"telnet", 23},     {"smtp", 25},
      {"domain", 53}, {"http", 80},         {"www", 80},     {"pop3", 110},      {"ntp", 123},
      {"imap", 143},  {"ldap", 389},        {"https", 443},  {"imaps", 993},     {"mysql", 3306},
      {"amqp", 5672}, {"postgresql", 5432}, {"redis", 6379}, {"http-alt", 8080},
  };
  std::uint16_t port = 0;
  const char* const end = service.data() + service.size();
  const auto [rest, error] = std::from_chars(service.data(), end, port);
  if (error == std::errc() && rest == end) return port;
  for (const auto& [name, number] : well_known) {
    if (name == service) return number;
  }
  return errc::bad_port;
}

result<std::uint32_t> host_world::interface_index(std::string_view name) noexcept {
  if (name == "lo") return 1U;
  if (name == "eth0") return 2U;
  return std::errc::no_such_device;
}

}  // namespace evloom::detail::simulated
