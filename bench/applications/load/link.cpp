#include "link.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "support.hpp"

namespace bench {
namespace {

constexpr double patience_seconds = 20;
constexpr int longest_sleep_ms = 100;
constexpr std::size_t tls_read_ahead_bytes = 64 << 10;

template <class Call>
int open_socket(std::uint16_t port, Call with_address) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port);
  const int on = 1;
  const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  checked(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  checked(with_address(fd, reinterpret_cast<sockaddr*>(&address), sizeof address),
          "bind or connect");
  checked(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
  return fd;
}

}  // namespace

poller::poller(bool spins)
    : fd_(checked(epoll_create1(0), "epoll_create1")), spins_(spins), last_event_(real_time()) {}

void poller::watch(int operation, int fd, std::uint32_t events, watched& handler) const {
  epoll_event interest{.events = events, .data = {.ptr = &handler}};
  checked(epoll_ctl(fd_, operation, fd, &interest), "epoll_ctl");
}

void poller::turn(bool expecting) {
  std::array<epoll_event, 64> ready;
  const int wait_ms = spins_ || !expecting ? 0 : longest_sleep_ms;
  const int count =
      checked(TEMP_FAILURE_RETRY(epoll_wait(fd_, ready.data(), ready.size(), wait_ms)), "epoll");
  for (const epoll_event& event : std::span(ready).first(count)) {
    static_cast<watched*>(event.data.ptr)->on_ready(event.events);
  }
  if (count != 0 || !expecting) last_event_ = real_time();
  require(real_time() - last_event_ < patience_seconds, "a reply never came");
}

SSL_CTX* make_tls_client() {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
              SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
              SSL_CTX_set1_groups_list(context, "X25519") == 1,
          "OpenSSL refused the settings");
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, tls_read_ahead_bytes);
  return context;
}

int listen_on(std::uint16_t port) {
  const int fd = open_socket(port, ::bind);
  checked(listen(fd, SOMAXCONN), "listen");
  return fd;
}

int connect_to(std::uint16_t port) { return open_socket(port, ::connect); }

link::link(poller& loop, watched& handler, int fd, SSL_CTX* tls)
    : loop_(loop), handler_(handler), fd_(fd) {
  loop.watch(EPOLL_CTL_ADD, fd, EPOLLIN, handler);
  if (tls == nullptr) return;
  tls_.reset(SSL_new(tls));
  require(tls_ && SSL_set_fd(tls_.get(), fd) == 1, "cannot start TLS");
  SSL_set_connect_state(tls_.get());
}

link::~link() {
  if (tls_) SSL_shutdown(tls_.get());
  close(fd_);
}

void link::watch_for_room(bool wanted) {
  if (wanted == wants_room_) return;
  wants_room_ = wanted;
  loop_.watch(EPOLL_CTL_MOD, fd_, wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, handler_);
}

void link::send(std::string_view& bytes, std::size_t most) {
  most = std::min(most, bytes.size());
  if (!tls_) {
    const ssize_t sent = ::send(fd_, bytes.data(), most, MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN) bytes.remove_prefix(checked(sent, "send"));
  } else if (std::size_t sent = 0; SSL_write_ex(tls_.get(), bytes.data(), most, &sent) == 1) {
    bytes.remove_prefix(sent);
  } else {
    const int error = SSL_get_error(tls_.get(), 0);
    if (error == SSL_ERROR_WANT_READ) return watch_for_room(false);
    require(error == SSL_ERROR_WANT_WRITE, "TLS failed");
  }
  watch_for_room(!bytes.empty());
}

std::optional<std::string_view> link::receive(std::span<char> buffer) {
  std::size_t count = 0;
  if (!tls_) {
    const ssize_t received = recv(fd_, buffer.data(), buffer.size(), 0);
    if (received == 0 || (received < 0 && errno != EAGAIN)) return std::nullopt;
    count = std::max<ssize_t>(received, 0);
  } else if (SSL_read_ex(tls_.get(), buffer.data(), buffer.size(), &count) != 1 &&
             SSL_get_error(tls_.get(), 0) != SSL_ERROR_WANT_READ) {
    return std::nullopt;
  }
  return std::string_view(buffer.data(), count);
}

}  // namespace bench
