// Each lookup has a c-ares channel of its own. So threads share nothing, one lookup can be
// cancelled (ares_cancel ends all of a channel's), each has a fresh source port, and neither an old
// resolv.conf nor a failure to read it outlasts a lookup.
#include <ares.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "evloom/dns.hpp"
#include "evloom/loop.hpp"
#include "evloom/sync.hpp"
#include "evloom/watchers.hpp"

namespace evloom::dns {
namespace {

using addresses = std::vector<address>;

constexpr duration longest_timeout = std::chrono::hours(1);
constexpr int most_tries = 10;

// c-ares takes a file that it cannot open for an empty one, and a socket for a refusing server.
std::error_code present_shortage() noexcept {
  const int spare = ::eventfd(0, EFD_CLOEXEC);
  if (spare < 0) return {errno, std::system_category()};
  ::close(spare);
  return {};
}

std::error_code meaning_of(int status) noexcept {
  if (const std::error_code shortage = present_shortage()) return shortage;
  switch (status) {
    case ARES_ENOTFOUND:
    case ARES_ENODATA:
    case ARES_ENONAME: return errc::host_not_found;
    case ARES_EBADNAME: return errc::bad_host;
    case ARES_ENOMEM: return std::make_error_code(std::errc::not_enough_memory);
    default: return errc::resolver_failed;
  }
}

address with_port(const ares_addrinfo_node& node, std::uint16_t port) noexcept {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in6 native{};
  const auto size = std::min<socklen_t>(node.ai_addrlen, sizeof native);
  std::memcpy(&native, node.ai_addr, size);
  native.sin6_port = htons(port);
  return {reinterpret_cast<const sockaddr*>(&native), size};
}

class lookup {
 public:
  explicit lookup(std::uint16_t port) : port_(port) {}
  lookup(const lookup&) = delete;
  lookup& operator=(const lookup&) = delete;
  ~lookup() {
    if (channel_ != nullptr) ares_destroy(channel_);
  }

  void start(const std::string& host, const resolver_options& options) {
    if (const int status = open_channel(options); status != ARES_SUCCESS) {
      return end(meaning_of(status));
    }
    ares_addrinfo_hints hints{};
    hints.ai_socktype = SOCK_STREAM;
    ares_getaddrinfo(channel_, host.c_str(), nullptr, &hints, on_answer, this);
    set_timer();
  }

  event ended;
  result<addresses> answer = errc::resolver_failed;

 private:
  int open_channel(const resolver_options& wanted) {
    ares_options options{};
    options.timeout = static_cast<int>(std::ceil(wanted.timeout / std::chrono::milliseconds(1)));
    options.tries = wanted.tries;
    options.sock_state_cb = on_interest;
    options.sock_state_cb_data = this;
    const int status = ares_init_options(
        &channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS || wanted.servers.empty()) return status;
    std::string list;
    for (const address& each : wanted.servers) {
      list.append(list.empty() ? "" : ",").append(each.to_string());
    }
    return ares_set_servers_ports_csv(channel_, list.c_str());
  }

  void end(result<addresses> outcome) noexcept {
    if (ended.is_set()) return;
    answer = std::move(outcome);
    ended.set();
  }

  static void on_answer(void* data, int status, int, ares_addrinfo* found) noexcept {
    const std::unique_ptr<ares_addrinfo, void (*)(ares_addrinfo*)> owned(found, ares_freeaddrinfo);
    auto& self = *static_cast<lookup*>(data);
    if (status == ARES_EDESTRUCTION) return;
    if (status != ARES_SUCCESS) return self.end(meaning_of(status));
    try {
      addresses all;
      for (const ares_addrinfo_node* node = found->nodes; node != nullptr; node = node->ai_next) {
        all.push_back(with_port(*node, self.port_));
      }
      self.end(std::move(all));
    } catch (const std::bad_alloc&) {
      self.end(std::errc::not_enough_memory);
    }
  }

  // c-ares says that it wants nothing before it closes a socket.
  static void on_interest(void* data, ares_socket_t socket, int reads, int writes) noexcept {
    auto& self = *static_cast<lookup*>(data);
    self.watchers_.erase(socket);
    if (reads == 0 && writes == 0) return;
    const int bits = (reads != 0 ? readable : 0) | (writes != 0 ? writable : 0);
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): they are flags.
    const auto wanted = static_cast<io_events>(bits);
    try {
      self.watchers_.try_emplace(socket, self.loop_, socket, wanted,
                                 [&self, socket](io_events ready) {
                                   self.process((ready & readable) != 0 ? socket : ARES_SOCKET_BAD,
                                                (ready & writable) != 0 ? socket : ARES_SOCKET_BAD);
                                 });
    } catch (const std::bad_alloc&) {
      self.end(std::errc::not_enough_memory);
    }
  }

  void process(ares_socket_t to_read, ares_socket_t to_write) noexcept {
    ares_process_fd(channel_, to_read, to_write);
    set_timer();
  }

  void set_timer() noexcept {
    timeval left{};
    if (ares_timeout(channel_, nullptr, &left) == nullptr) return timer_.stop();
    // c-ares counts in whole milliseconds, and would otherwise be asked again and again.
    timer_.restart(std::chrono::seconds(left.tv_sec) + std::chrono::microseconds(left.tv_usec) +
                   std::chrono::milliseconds(1));
  }

  loop& loop_ = loop::current();
  std::uint16_t port_;
  ares_channel channel_ = nullptr;
  std::map<ares_socket_t, io_watcher> watchers_;
  timer_watcher timer_{loop_, longest_timeout,
                       [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); }};
};

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(std::string("evloom: a resolver's ") + rule);
}

}  // namespace

resolver::resolver(resolver_options options) : options_(std::move(options)) {
  require(options_.timeout > duration::zero() && options_.timeout <= longest_timeout,
          "timeout must be above 0 and at most an hour");
  require(options_.tries >= 1 && options_.tries <= most_tries, "tries must be from 1 to 10");
  for (const address& each : options_.servers) {
    require(each.port() != 0, "servers must be IP addresses with ports");
  }
  [[maybe_unused]] static const int once = ares_library_init(ARES_LIB_INIT_ALL);
}

task<result<addresses>> resolver::look_up(std::string host, std::uint16_t port) const {
  if (loop::current().is_simulated()) {
    host += ':' + std::to_string(port);
    co_return co_await resolve(std::move(host));
  }
  if (const std::error_code shortage = present_shortage()) co_return shortage;
  lookup running(port);
  running.start(host, options_);
  co_await running.ended.wait();
  co_return std::move(running.answer);
}

}  // namespace evloom::dns
