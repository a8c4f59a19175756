#include "sim/net/socket.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <climits>
#include <cstring>

#include "sim/disk/drive.hpp"
#include "sim/net/options.hpp"
#include "world/option_names.hpp"

namespace evloom::detail::simulated {
namespace {

// An abstract name keeps the NUL that it begins with.
std::string path_in(const address& where) {
  const std::string_view name(reinterpret_cast<const sockaddr_un*>(where.native())->sun_path,
                              where.native_size() - offsetof(sockaddr_un, sun_path));
  return std::string(name.starts_with('\0') ? name : name.substr(0, name.find('\0')));
}

std::string key_for(const inode& file) { return std::to_string(file.status.inode); }

bool is_named_by(option_key wanted, option_key key) noexcept {
  return (wanted.level == IPPROTO_IPV6 && wanted.name == key.ipv6_name) ||
         (wanted.level == key.level && wanted.name == key.name);
}

// Linux's limits.
bool is_in_range(option_key wanted, const_buffer value) noexcept {
  namespace known = socket_option;
  static const std::array ranges{
      std::tuple(key_of(known::keep_alive_idle), 1, 32767),
      std::tuple(key_of(known::keep_alive_interval), 1, 32767),
      std::tuple(key_of(known::keep_alive_probes), 1, 127),
      std::tuple(key_of(known::user_timeout), 0, INT_MAX),
      std::tuple(key_of(known::hops), -1, 255),
      std::tuple(key_of(known::multicast_hops), -1, 255),
  };
  int number = 0;
  if (value.size() != sizeof number) return true;
  std::memcpy(&number, value.data(), sizeof number);
  for (const auto& [key, least, most] : ranges) {
    if (is_named_by(wanted, key)) return number >= least && number <= most;
  }
  return true;
}

// Linux's.
int usual_value(option_key wanted) noexcept {
  namespace known = socket_option;
  static const std::array usual{
      std::pair(key_of(known::keep_alive_idle), 7200),
      std::pair(key_of(known::keep_alive_interval), 75),
      std::pair(key_of(known::keep_alive_probes), 9),
      std::pair(key_of(known::hops), 64),
      std::pair(key_of(known::multicast_hops), 1),
      std::pair(key_of(known::multicast_loop), 1),
  };
  for (const auto& [key, value] : usual) {
    if (is_named_by(wanted, key)) return value;
  }
  return 0;
}

}  // namespace

address unnamed_address() noexcept {
  sockaddr_un native{};
  native.sun_family = AF_UNIX;
  return {reinterpret_cast<const sockaddr*>(&native), offsetof(sockaddr_un, sun_path)};
}

std::size_t choice_for(const place& peer, std::size_t count) noexcept {
  return (std::size_t{peer.port} + peer.host.bytes.back()) % count;
}

socket::socket(station& here, int family, protocol kind) noexcept
    : here_(here), family_(family), protocol_(kind), local_{ip::any(family == AF_INET)} {}

socket::~socket() { unbind(); }

void socket::unbind() noexcept {
  if (!unix_key_.empty()) here_.unix_names.erase(std::exchange(unix_key_, {}));
  if (!std::exchange(has_port_, false)) return;
  auto entry = here_.ports.lower_bound({protocol_, local_.port});
  while (entry->second != this) ++entry;
  here_.ports.erase(entry);
}

outcome socket::set_option(int level, int name, const_buffer value) {
  if (family_ == AF_UNIX && level != SOL_SOCKET) return -EOPNOTSUPP;
  if (name == option_name::absent) return -ENOPROTOOPT;
  if (level == IPPROTO_TCP && protocol_ != protocol::tcp) return -ENOPROTOOPT;
  if (level == IPPROTO_IPV6 && family_ != AF_INET6) return -ENOPROTOOPT;
  if (!is_in_range({level, name}, value)) return -EINVAL;
  std::string kept(as_text(value));
  if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)) {
    // Linux doubles the size, and keeps it between SOCK_MIN_RCVBUF and twice rmem_max.
    constexpr int least = 2304;
    constexpr int most = 8 << 20;
    int size = 0;
    if (kept.size() != sizeof size) return -EINVAL;
    std::memcpy(&size, kept.data(), sizeof size);
    size = std::max(2 * (size < 0 ? most / 2 : std::min(size, most / 2)), least);
    std::memcpy(kept.data(), &size, sizeof size);
  }
  std::erase_if(options_,
                [&](const option& old) { return old.level == level && old.name == name; });
  options_.push_back({level, name, std::move(kept)});
  return 0;
}

int socket::default_option(int level, int name) const noexcept {
  if (level == SOL_SOCKET && name == SO_TYPE) {
    return protocol_ == protocol::tcp ? SOCK_STREAM : SOCK_DGRAM;
  }
  if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)) {
    return static_cast<int>(std::min<std::size_t>(here_.net.settings.socket_buffer, INT_MAX));
  }
  if (level == SOL_SOCKET && name == option_name::domain) return family_;
  return level == SOL_SOCKET ? 0 : usual_value({level, name});
}

outcome socket::get_option(int level, int name, mutable_buffer value) const noexcept {
  if (family_ == AF_UNIX && level != SOL_SOCKET) return -EOPNOTSUPP;
  if (level == IPPROTO_TCP && protocol_ != protocol::tcp) return -EOPNOTSUPP;
  std::memset(value.data(), 0, value.size());
  for (const option& each : options_) {
    if (each.level != level || each.name != name) continue;
    each.value.copy(reinterpret_cast<char*>(value.data()), value.size());
    return 0;
  }
  const int usual = default_option(level, name);
  if (value.size() == sizeof usual) std::memcpy(value.data(), &usual, sizeof usual);
  return 0;
}

int socket::number_option(int level, int name) const noexcept {
  int value = 0;
  return get_option(level, name, {&value, sizeof value}) == 0 ? value : 0;
}

int socket::check_family(const address& where) const noexcept {
  if (where.family() == family_) return 0;
  if (family_ == AF_UNIX) return EINVAL;
  if (family_ != AF_INET6 || where.family() != AF_INET) return EAFNOSUPPORT;
  return number_option(IPPROTO_IPV6, IPV6_V6ONLY) != 0 ? ENETUNREACH : 0;
}

bool socket::covers(const ip& wanted) const noexcept {
  if (!local_.host.is_any()) return local_.host == wanted;
  if (local_.host.is_four()) return wanted.is_four();
  return !wanted.is_four() || number_option(IPPROTO_IPV6, IPV6_V6ONLY) == 0;
}

bool socket::is_in_the_way() const noexcept {
  const auto [first, end] = here_.ports.equal_range({protocol_, local_.port});
  return std::any_of(first, end, [this](const auto& entry) {
    const socket& other = *entry.second;
    const auto both = [&](int name) {
      return number_option(SOL_SOCKET, name) != 0 && other.number_option(SOL_SOCKET, name) != 0;
    };
    return &other != this && (covers(other.local_.host) || other.covers(local_.host)) &&
           !both(SO_REUSEPORT) && (other.is_listening() || !both(SO_REUSEADDR));
  });
}

outcome socket::take_port(place wanted) {
  if (wanted.port == 0) wanted.port = here_.free_port(protocol_);
  if (wanted.port == 0) return -EADDRNOTAVAIL;
  const place before = std::exchange(local_, wanted);
  if (is_in_the_way()) {
    local_ = before;
    return -EADDRINUSE;
  }
  here_.ports.emplace(std::pair(protocol_, wanted.port), this);
  has_port_ = true;
  return 0;
}

outcome socket::bind(const address& where) {
  if (const int error = check_family(where)) return error == ENETUNREACH ? -EINVAL : -error;
  if (has_port_ || unix_name_ != nullptr) return -EINVAL;
  if (family_ == AF_UNIX) return bind_unix(where);
  const place wanted = place::of(where);
  const bool is_group = wanted.host.is_multicast() || wanted.host.is_broadcast();
  if (!wanted.host.is_any() && !here_.has(wanted.host) && !is_group &&
      number_option(key_of(socket_option::free_bind)) == 0) {
    return -EADDRNOTAVAIL;
  }
  return take_port(wanted);
}

outcome socket::bind_unix(const address& where) {
  std::string key = path_in(where);
  if (key.empty()) return -EINVAL;
  if (find_unix(where)) return -EADDRINUSE;
  if (!key.starts_with('\0')) {
    const result<inode_ref> file = here_.disk.make_socket(key);
    if (!file) return -file.error().value();
    key = key_for(**file);
  }
  unix_name_ = std::make_shared<address>(where);
  here_.unix_names[key] = this;
  unix_key_ = std::move(key);
  return 0;
}

result<socket*> socket::find_unix(const address& where) const {
  std::string key = path_in(where);
  if (!key.starts_with('\0')) {
    const result<inode_ref> file = here_.disk.find(key);
    if (!file) return file.error();
    key = key_for(**file);
  }
  const auto found = here_.unix_names.find(key);
  if (found == here_.unix_names.end()) return system_error_code(ECONNREFUSED);
  return found->second;
}

address socket::local_address() const noexcept {
  if (family_ != AF_UNIX) return local_.to_address();
  return unix_name_ != nullptr ? *unix_name_ : unnamed_address();
}

}  // namespace evloom::detail::simulated
