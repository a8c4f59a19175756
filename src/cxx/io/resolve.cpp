#include "evloom/lowlevel/resolver.hpp"
#include "io/endpoint.hpp"
#include "world/seam.hpp"

namespace evloom {
namespace {

using addresses = std::vector<address>;

// A resolver of the program's own is given only ports.
result<detail::endpoint> with_numeric_port(const std::string& text, const std::string& service) {
  const result<std::uint16_t> port = detail::current_world().port_of(service);
  if (!port) return port.error();
  return detail::parse_endpoint(text.substr(0, text.rfind(':') + 1) + std::to_string(*port));
}

addresses literal_addresses(const detail::endpoint& name) {
  addresses found(1, *name.literal);
  // Every interface means IPv6 with IPv4 mapped into it, or IPv4 where there is no IPv6.
  if (name.is_every_interface()) found.push_back(address::parse("0.0.0.0:" + name.service).value());
  return found;
}

addresses without_repeats(const addresses& all) {
  addresses distinct;
  for (const address& each : all) {
    if (std::find(distinct.begin(), distinct.end(), each) == distinct.end())
      distinct.push_back(each);
  }
  return distinct;
}

void put_first(addresses& all, int family) {
  std::stable_partition(all.begin(), all.end(),
                        [family](const address& each) { return each.family() == family; });
}

}  // namespace

task<result<addresses>> resolve(std::string text) {
  const detail::loop_parts& parts = *detail::loop_parts::current();
  const lowlevel::resolver* const chosen = parts.options.resolver;
  result<detail::endpoint> name = detail::parse_endpoint(text);
  if (name && !name->literal && !name->port && chosen != nullptr) {
    name = with_numeric_port(text, name->service);
  }
  if (!name) co_return name.error();
  if (name->literal) co_return literal_addresses(*name);

  task<result<addresses>> lookup = chosen != nullptr
                                       ? chosen->look_up(name->host, *name->port)
                                       : parts.outside->look_up(name->host, name->service);
  const result<addresses> answer = co_await std::move(lookup);
  if (!answer) co_return answer.error();
  if (answer->empty()) co_return errc::host_not_found;
  addresses found = without_repeats(*answer);
  if (name->is_every_interface()) put_first(found, AF_INET6);
  co_return found;
}

task<result<addresses>> detail::resolve_local(std::string text) {
  const result<endpoint> name = parse_endpoint(text);
  if (!name) co_return name.error();
  result<addresses> found = co_await resolve(std::move(text));
  // Clients of "localhost" all try IPv4, and not all try IPv6.
  if (found && !name->is_every_interface()) put_first(*found, AF_INET);
  co_return found;
}

}  // namespace evloom
