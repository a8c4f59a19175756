#include "evloom/address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "io/endpoint.hpp"
#include "world/option_names.hpp"
#include "world/seam.hpp"

namespace evloom {
namespace {

constexpr std::size_t path_offset = offsetof(sockaddr_un, sun_path);
constexpr std::string_view escaped_unix_prefix = "unix+escaped:";
constexpr auto not_found = std::string_view::npos;

template <class Native>
Native view_as(const address& any) noexcept {
  Native native;
  std::memcpy(&native, any.native(), sizeof native);
  return native;
}

template <class Native>
address address_of(const Native& native, std::size_t size = sizeof(Native)) noexcept {
  return {reinterpret_cast<const sockaddr*>(&native), static_cast<socklen_t>(size)};
}

// The BSDs keep the size inside too. It must not decide whether two addresses are equal.
template <class Storage>
void note_size([[maybe_unused]] Storage& storage, [[maybe_unused]] socklen_t size) noexcept {
  if constexpr (requires { storage.ss_len; }) storage.ss_len = static_cast<std::uint8_t>(size);
}

std::string_view trim(std::string_view text) noexcept {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

bool consists_of(std::string_view text, std::string_view letters) noexcept {
  return text.find_first_not_of(letters) == not_found;
}

template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) noexcept {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

result<detail::endpoint> parse_unix(std::string_view path) {
  sockaddr_un native{};
  if (path.empty() || path == "@" || path.size() >= sizeof native.sun_path ||
      path.find('\0') != not_found) {
    return errc::bad_path;
  }
  native.sun_family = AF_UNIX;
  path.copy(native.sun_path, path.size());
  const bool abstract = path.front() == '@';
  if (abstract && !detail::on_linux) return std::errc::operation_not_supported;
  if (abstract) native.sun_path[0] = '\0';
  return detail::endpoint{
      address_of(native, path_offset + path.size() + (abstract ? 0 : 1)), {}, {}};
}

// The form for names that `unix:` cannot carry. Every byte stands for itself, and %XX for any.
result<detail::endpoint> parse_escaped_unix(std::string_view text) {
  sockaddr_un native{};
  native.sun_family = AF_UNIX;
  std::size_t size = 0;
  for (; !text.empty() && size != sizeof native.sun_path; ++size) {
    const bool escaped = text.front() == '%';
    const auto byte = escaped ? parse_number<unsigned char>(text.substr(1, 2), 16) : text.front();
    if (!byte || (escaped && text.size() < 3)) return errc::bad_path;
    native.sun_path[size] = static_cast<char>(*byte);
    text.remove_prefix(escaped ? 3 : 1);
  }
  const std::string_view name(native.sun_path, size);
  if (name.empty() || !text.empty()) return errc::bad_path;
  if (name.front() == '\0' && !detail::on_linux) return std::errc::operation_not_supported;
  if (name.front() != '\0' && name.find('\0') != not_found) return errc::bad_path;
  return detail::endpoint{address_of(native, path_offset + size), {}, {}};
}

bool is_control(char letter) noexcept {
  return static_cast<unsigned char>(letter) < ' ' || letter == '\x7f';
}

std::string unix_text(std::string_view name) {
  if (name.empty()) return "unix:";
  const bool abstract = name.front() == '\0';
  if (!abstract) name = name.substr(0, name.find('\0'));
  const std::string_view shown = name.substr(abstract ? 1 : 0);
  const bool plain = !shown.empty() && name.size() < sizeof(sockaddr_un::sun_path) &&
                     trim(name) == name && !name.starts_with('@') && !name.starts_with("//") &&
                     std::none_of(shown.begin(), shown.end(), is_control);
  if (plain) return std::string(abstract ? "unix:@" : "unix:").append(shown);
  std::string text(escaped_unix_prefix);
  for (const char letter : name) {
    std::array<char, 4> escape{};
    std::snprintf(escape.data(), escape.size(), "%%%02X", static_cast<unsigned char>(letter));
    const bool literal = !is_control(letter) && letter != ' ' && letter != '%';
    text += literal ? std::string_view(&letter, 1) : escape.data();
  }
  return text;
}

result<address> parse_ipv6(std::string_view host, std::uint16_t port) {
  sockaddr_in6 native{};
  native.sin6_family = AF_INET6;
  native.sin6_port = htons(port);
  const std::size_t percent = host.find('%');
  if (inet_pton(AF_INET6, std::string(host.substr(0, percent)).c_str(), &native.sin6_addr) != 1) {
    return errc::bad_host;
  }
  if (percent != not_found) {
    const std::string_view zone = host.substr(percent + 1);
    const auto number = parse_number<std::uint32_t>(zone);
    const result<std::uint32_t> index =
        number ? *number : detail::current_world().interface_index(zone);
    if (!index && index.error() != std::errc::no_such_device) return index.error();
    native.sin6_scope_id = index.value_or(0);
    if (native.sin6_scope_id == 0) return errc::bad_host;
  }
  return address_of(native);
}

std::optional<address> parse_ipv4(const std::string& host, std::uint16_t port) {
  sockaddr_in native{};
  native.sin_family = AF_INET;
  native.sin_port = htons(port);
  if (inet_pton(AF_INET, host.c_str(), &native.sin_addr) != 1) return std::nullopt;
  return address_of(native);
}

// Numbers that are not an IPv4 address, such as 1.2.3 or 256.0.0.1, are not a name either.
bool is_host_name(std::string_view host) noexcept {
  constexpr std::size_t longest_name = 254;
  return host.size() <= longest_name && !host.starts_with('.') && host.find("..") == not_found &&
         consists_of(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") &&
         !consists_of(host, "0123456789.");
}

bool is_service_name(std::string_view service) noexcept {
  return service.front() >= 'a' && consists_of(service, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

result<detail::endpoint> parse_internet(std::string_view host, std::string_view port_text,
                                        bool bracketed) {
  detail::endpoint parsed{
      {}, bracketed ? std::string(host) : lower_case(host), lower_case(port_text)};
  const std::string_view service = parsed.service;
  if (service.empty()) return errc::missing_port;
  const auto port = service.starts_with("0x") ? parse_number<std::uint16_t>(service.substr(2), 16)
                                              : parse_number<std::uint16_t>(service);
  if (!port && !is_service_name(service)) return errc::bad_port;
  if (port) parsed.service = std::to_string(*port);

  if (host.find('\0') != not_found) return errc::bad_host;
  if (!bracketed && parsed.host == "*") parsed.host.clear();
  if (bracketed || parsed.host.empty()) {
    const result<address> six = parse_ipv6(bracketed ? host : "::", port.value_or(0));
    if (!six) return six.error();
    parsed.literal = *six;
  } else {
    parsed.literal = parse_ipv4(parsed.host, port.value_or(0));
  }
  if (!parsed.literal && !is_host_name(parsed.host)) return errc::bad_host;
  if (!port) parsed.literal.reset();
  parsed.port = port;
  return parsed;
}

}  // namespace

result<detail::endpoint> detail::parse_endpoint(std::string_view text) {
  text = trim(text);
  const std::string prefix = lower_case(text.substr(0, 8));
  if (prefix == "unix:///") return parse_unix(text.substr(7));
  // In unix://app.sock, some programs see a relative path and others an absolute one.
  if (prefix.starts_with("unix://")) return errc::unexpected_scheme;
  if (lower_case(text.substr(0, escaped_unix_prefix.size())) == escaped_unix_prefix) {
    return parse_escaped_unix(trim(text.substr(escaped_unix_prefix.size())));
  }
  if (prefix.starts_with("unix:")) return parse_unix(trim(text.substr(5)));
  if (text.starts_with('/') || text.starts_with("./") || text.starts_with("../")) {
    return parse_unix(text);
  }
  if (text.find("://") != not_found) return errc::unexpected_scheme;
  if (text.starts_with('[')) {
    const std::size_t closing = text.find(']');
    if (closing == not_found) return errc::bad_host;
    const std::string_view rest = trim(text.substr(closing + 1));
    if (!rest.starts_with(':')) return errc::missing_port;
    return parse_internet(trim(text.substr(1, closing - 1)), trim(rest.substr(1)), true);
  }
  const std::size_t colon = text.rfind(':');
  if (colon == not_found) return errc::missing_port;
  if (text.find(':') != colon) return errc::missing_brackets;
  return parse_internet(trim(text.substr(0, colon)), trim(text.substr(colon + 1)), false);
}

address::address(const sockaddr* native, socklen_t size) noexcept
    : size_(native != nullptr ? std::min<socklen_t>(size, sizeof storage_) : 0) {
  if (size_ != 0) std::memcpy(&storage_, native, size_);
  if (family() == AF_UNIX && size_ > path_offset) {
    // A path ends at its NUL, whatever size was given. An abstract name has no such end.
    char* const name = reinterpret_cast<char*>(&storage_) + path_offset;
    const std::size_t length = strnlen(name, size_ - path_offset);
    if (length != 0) size_ = std::min(path_offset + length + 1, sizeof(sockaddr_un));
    // Other systems have none, and pad the empty name of an unbound socket.
    if (length == 0 && !detail::on_linux) size_ = path_offset;
  }
  note_size(storage_, size_);
  if (family() != AF_INET6) return;
  const auto six = view_as<sockaddr_in6>(*this);
  if (!IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return;
  sockaddr_in four{};
  four.sin_family = AF_INET;
  four.sin_port = six.sin6_port;
  std::memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
  *this = address_of(four);
}

result<address> address::parse(std::string_view text) {
  const result<detail::endpoint> parsed = detail::parse_endpoint(text);
  if (!parsed) return parsed.error();
  if (!parsed->literal) return errc::not_numeric;
  return *parsed->literal;
}

std::uint16_t address::port() const noexcept {
  if (family() == AF_INET) return ntohs(view_as<sockaddr_in>(*this).sin_port);
  return family() == AF_INET6 ? ntohs(view_as<sockaddr_in6>(*this).sin6_port) : 0;
}

std::string address::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (family() == AF_INET) {
    const auto native = view_as<sockaddr_in>(*this);
    inet_ntop(AF_INET, &native.sin_addr, host.data(), host.size());
    return host.data() + (':' + std::to_string(port()));
  }
  if (family() == AF_INET6) {
    const auto native = view_as<sockaddr_in6>(*this);
    inet_ntop(AF_INET6, &native.sin6_addr, host.data(), host.size());
    std::string text = std::string("[") + host.data();
    if (native.sin6_scope_id != 0) text += '%' + std::to_string(native.sin6_scope_id);
    return text + "]:" + std::to_string(port());
  }
  if (family() != AF_UNIX) return {};
  return unix_text({reinterpret_cast<const char*>(&storage_) + path_offset, size_ - path_offset});
}

bool address::operator==(const address& other) const noexcept {
  return size_ == other.size_ && std::memcmp(&storage_, &other.storage_, size_) == 0;
}

}  // namespace evloom
