// An echo server in libev callbacks, as an expert would write it: one buffer for every connection,
// one recv and one send for each request, and a write watcher only after a short send.

#include <ev.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>

#include "support.hpp"

namespace {

struct client {
  ev_io watcher{};
  std::string unsent;
};

void watch(struct ev_loop* loop, ev_io* watcher, int events) {
  ev_io_stop(loop, watcher);
  ev_io_modify(watcher, events);
  ev_io_start(loop, watcher);
}

// False if the connection is over.
bool serve(struct ev_loop* loop, client& peer) {
  static std::array<char, 16384> buffer;
  std::string_view bytes = peer.unsent;
  if (bytes.empty()) {
    const ssize_t count = recv(peer.watcher.fd, buffer.data(), buffer.size(), 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    bytes = {buffer.data(), static_cast<std::size_t>(count)};
  }
  const ssize_t sent = send(peer.watcher.fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) return false;
  bytes.remove_prefix(sent < 0 ? 0 : sent);
  if (bytes.empty() && peer.unsent.empty()) return true;
  watch(loop, &peer.watcher, bytes.empty() ? EV_READ : EV_WRITE);
  peer.unsent = std::string(bytes);
  return true;
}

void on_client(struct ev_loop* loop, ev_io* watcher, int) {
  auto* peer = static_cast<client*>(watcher->data);
  if (serve(loop, *peer)) return;
  ev_io_stop(loop, watcher);
  close(watcher->fd);
  delete peer;
}

void on_listener(struct ev_loop* loop, ev_io* watcher, int) {
  const int fd = bench::checked(accept4(watcher->fd, nullptr, nullptr, SOCK_NONBLOCK), "accept");
  auto* peer = new client;
  ev_io_init(&peer->watcher, on_client, fd, EV_READ);
  peer->watcher.data = peer;
  ev_io_start(loop, &peer->watcher);
}

}  // namespace

int main(int count, char** words) {
  using bench::checked;
  const bench::settings given("port=0", std::span(words, count).subspan(2));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(given.count("port"));
  const int on = 1;
  const int fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  checked(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  checked(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  checked(listen(fd, SOMAXCONN), "listen");

  struct ev_loop* loop = ev_loop_new(EVBACKEND_EPOLL);
  ev_io listener;
  ev_io_init(&listener, on_listener, fd, EV_READ);
  ev_io_start(loop, &listener);
  ev_run(loop, 0);
}
