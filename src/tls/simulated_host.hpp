// What TLS takes from a simulated host in place of the real machine.
#pragma once

#include <ctime>
#include <map>
#include <random>

#include "evloom/result.hpp"
#include "files.hpp"

namespace evloom::tls {

class profile;

// It lasts from the host's first use of TLS until the host ends or crashes.
class simulated_host {
 public:
  // The host's own loading of a context.
  struct copy {
    std::shared_ptr<profile> loaded;
    // The files that the context had then.
    std::shared_ptr<file_set> basis;
  };

  // Null outside a host.
  static simulated_host* current();
  virtual ~simulated_host() = default;

  virtual result<std::string> read_file(const std::string& path) const = 0;
  // Empty at first.
  copy& copy_of(const std::weak_ptr<const void>& context);

  std::mt19937_64 random;

 protected:
  explicit simulated_host(std::uint64_t seed) : random(seed) {}

 private:
  std::map<std::weak_ptr<const void>, copy, std::owner_less<>> copies_;
};

// Its random bytes come from the current host. Outside a host it has none, and so fails.
OSSL_LIB_CTX* seeded_library();

// OpenSSL reads the real clock. These two, and the times of a client's sessions, hide that.
std::time_t host_time();
void date_tickets_by_host(SSL_CTX* context);
// Before each step of a handshake.
void follow_host_clock(SSL* ssl);

}  // namespace evloom::tls
