#include "evloom/socket_activation.hpp"

#include "world/seam.hpp"

namespace evloom::socket_activation {
namespace {

template <class Socket>
result<void> adopt_into(std::vector<named<Socket>>& all, detail::inherited_descriptor& passed) {
  result<Socket> adopted = Socket::adopt(passed.owner.release());
  if (adopted) all.push_back({std::move(passed.name), std::move(*adopted)});
  return adopted.error();
}

result<void> sort_into(sockets& all, detail::inherited_descriptor& passed) {
  if (passed.kind == detail::medium::listener) return adopt_into(all.listeners, passed);
  if (passed.kind == detail::medium::datagram) return adopt_into(all.datagram_sockets, passed);
  if (passed.kind == detail::medium::socket) return adopt_into(all.connections, passed);
  all.others.push_back({std::move(passed.name), std::move(passed.owner)});
  return {};
}

}  // namespace

result<sockets> take_sockets() {
  auto passed = detail::current_world().take_inherited();
  if (!passed) return passed.error();
  sockets all;
  for (detail::inherited_descriptor& each : *passed) {
    const result<void> sorted = sort_into(all, each);
    if (!sorted) return sorted.error();
  }
  return all;
}

}  // namespace evloom::socket_activation
