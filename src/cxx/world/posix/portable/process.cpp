// What the process can learn of its surroundings.
#include <fcntl.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {

const char* trusted_variable(const char* name) noexcept {
  return ::getuid() == ::geteuid() && ::getgid() == ::getegid() ? std::getenv(name) : nullptr;
}

int open_spare() noexcept { return ::open("/dev/null", O_RDONLY | O_CLOEXEC); }

// getservbyname is not for several threads. With no host, getaddrinfo asks no name server.
std::optional<std::uint16_t> find_service(const std::string& name) noexcept {
  addrinfo hints{};
  hints.ai_family = AF_INET;
  addrinfo* list = nullptr;
  if (::getaddrinfo(nullptr, name.c_str(), &hints, &list) != 0) return std::nullopt;
  const std::uint16_t port = address(list->ai_addr, list->ai_addrlen).port();
  ::freeaddrinfo(list);
  return port;
}

std::size_t posix_world::core_count() noexcept {
  return std::max(std::thread::hardware_concurrency(), 1U);
}

result<std::uint32_t> posix_world::interface_index(std::string_view name) noexcept {
  std::array<char, IF_NAMESIZE> terminated{};
  if (name.size() >= terminated.size() || name.find('\0') != std::string_view::npos) {
    return std::errc::no_such_device;
  }
  name.copy(terminated.data(), name.size());
  if (const unsigned index = ::if_nametoindex(terminated.data())) return index;
  if (errno == ENXIO || errno == ENODEV) return std::errc::no_such_device;
  // It may hide why it could not open its socket.
  const std::error_code error = system_error_code();
  const int spare = open_spare();
  if (spare < 0) return system_error_code();
  ::close(spare);
  return error;
}

}  // namespace evloom::detail
