// Addresses as people write them:
//   127.0.0.1:80   [::1]:80   [fe80::1%eth0]:80   localhost:80   example.org:https
//   :8080 or *:8080 (every interface)   unix:app.sock   /run/app.sock   unix:@abstract
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evloom/result.hpp"
#include "evloom/task.hpp"

namespace evloom {

// An IPv4, IPv6 or Unix socket address.
class EVLOOM_API address {
 public:
  address() noexcept = default;
  // An IPv4 address that is mapped into IPv6 becomes plain IPv4.
  address(const sockaddr* native, socklen_t size) noexcept;

  // Never asks the resolver: a name gives errc::not_numeric.
  static result<address> parse(std::string_view text);

  // AF_INET, AF_INET6, AF_UNIX, or AF_UNSPEC if empty.
  int family() const noexcept { return storage_.ss_family; }
  // 0 for a Unix socket.
  std::uint16_t port() const noexcept;
  // In a form that parse reads.
  std::string to_string() const;

  const sockaddr* native() const noexcept { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t native_size() const noexcept { return size_; }

  bool operator==(const address& other) const noexcept;

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

// Gives at least one address, in the order of the loop's resolver. The default, getaddrinfo, runs
// on another thread: cancelling takes effect at once, and a lookup that has begun finishes unseen.
EVLOOM_API task<result<std::vector<address>>> resolve(std::string text);

}  // namespace evloom
