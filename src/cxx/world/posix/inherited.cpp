// systemd's protocol for passing sockets, as sd_listen_fds(3) describes it.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstring>

#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

constexpr int first_inherited = 3;

// 0 if it is not set.
result<int> number_in(const char* variable) noexcept {
  const char* const text = trusted_variable(variable);
  if (text == nullptr) return 0;
  const char* const end = text + std::strlen(text);
  int number = 0;
  const auto [stop, error] = std::from_chars(text, end, number);
  if (error != std::errc() || stop != end || number < 0) return std::errc::invalid_argument;
  return number;
}

result<std::vector<inherited_descriptor>> named_places(std::size_t count) {
  std::vector<inherited_descriptor> places(count);
  const char* const names = trusted_variable("LISTEN_FDNAMES");
  std::string_view rest = names != nullptr ? names : "";
  const std::size_t name_count = std::count(rest.begin(), rest.end(), ':') + 1;
  if (names != nullptr && name_count != count) return std::errc::invalid_argument;
  for (inherited_descriptor& each : places) {
    each.name = names != nullptr ? rest.substr(0, rest.find(':')) : "unknown";
    rest.remove_prefix(std::min(each.name.size() + 1, rest.size()));
  }
  return places;
}

std::optional<medium> kind_of_socket(int number) noexcept {
  const auto ask = [number](int name) {
    int value = 0;
    socklen_t size = sizeof value;
    return ::getsockopt(number, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
  };
  switch (ask(SO_TYPE)) {
    case SOCK_DGRAM: return medium::datagram;
    case SOCK_STREAM: return ask(SO_ACCEPTCONN) != 0 ? medium::listener : medium::socket;
    default: return std::nullopt;
  }
}

}  // namespace

result<std::vector<inherited_descriptor>> posix_world::take_inherited() {
  // Not by unsetting the variables, which would race with other threads' getenv.
  static constinit std::atomic<pid_t> taken_by = 0;
  const pid_t self = ::getpid();
  const result<int> addressee = number_in("LISTEN_PID");
  if (!addressee) return addressee.error();
  const result<int> count = *addressee == self && taken_by != self ? number_in("LISTEN_FDS") : 0;
  if (!count) return count.error();
  if (*count == 0) return std::vector<inherited_descriptor>();

  for (int index = 0; index != *count; ++index) {
    // What is close-on-exec cannot have come through exec, so it is someone else's: a loop's, say.
    if (::fcntl(first_inherited + index, F_GETFD) != 0) return std::errc::bad_file_descriptor;
  }
  result<std::vector<inherited_descriptor>> all = named_places(*count);
  if (!all) return all;
  if (taken_by.exchange(self) == self) return std::vector<inherited_descriptor>();
  std::error_code failure;
  for (int number = first_inherited; inherited_descriptor & each : *all) {
    ::fcntl(number, F_SETFD, FD_CLOEXEC);
    each.kind = kind_of_socket(number);
    const opened state = adopt_stream(number++);
    if (!state) failure = state.error();
    each.owner = lowlevel::loose_descriptor(state.value_or(nullptr));
  }
  if (failure) return failure;
  return all;
}

}  // namespace evloom::detail
