// What the process can learn of its surroundings.
#include <net/if.h>
#include <netdb.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {

const char* trusted_variable(const char* name) noexcept { return ::secure_getenv(name); }

int open_spare() noexcept { return ::eventfd(0, EFD_CLOEXEC); }

std::optional<std::uint16_t> find_service(const std::string& name) noexcept {
  servent entry{};
  servent* found = nullptr;
  std::array<char, 4096> strings;
  ::getservbyname_r(name.c_str(), nullptr, &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return std::nullopt;
  return ntohs(static_cast<std::uint16_t>(found->s_port));
}

std::size_t posix_world::core_count() noexcept {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  // The machine has more cores than a cpu_set_t can name.
  return std::max(std::thread::hardware_concurrency(), 1U);
}

// if_nametoindex does the same, but may hide why it could not open its socket.
result<std::uint32_t> posix_world::interface_index(std::string_view name) noexcept {
  ifreq request{};
  if (name.size() >= sizeof request.ifr_name || name.find('\0') != std::string_view::npos) {
    return std::errc::no_such_device;
  }
  name.copy(request.ifr_name, name.size());
  const int any = ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (any < 0) return system_error_code();
  if (::ioctl(any, SIOCGIFINDEX, &request) != 0) return close_after_error(any);
  ::close(any);
  return static_cast<std::uint32_t>(request.ifr_ifindex);
}

}  // namespace evloom::detail
