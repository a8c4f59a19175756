// Looking up names without threads, with c-ares. Link evloom::dns.
//   const dns::resolver names;
//   loop main({.resolver = &names});
#pragma once

#include "evloom/lowlevel/resolver.hpp"
#include "evloom/time.hpp"

namespace evloom::dns {

struct resolver_options {
  // In place of those in /etc/resolv.conf.
  std::vector<address> servers{};
  // How long a server has for the first try. Each later round has twice as long.
  duration timeout = std::chrono::seconds(2);
  // For each server.
  int tries = 3;
};

// Reads /etc/hosts and asks name servers. It knows no other source that nsswitch.conf may name.
// Any number of loops and threads may share one.
class EVLOOM_API resolver final : public lowlevel::resolver {
 public:
  // Throws std::invalid_argument, which names the option.
  explicit resolver(resolver_options options = {});

  // Cancelling ends the lookup and closes its sockets.
  task<result<std::vector<address>>> look_up(std::string host, std::uint16_t port) const override;

 private:
  resolver_options options_;
};

}  // namespace evloom::dns
