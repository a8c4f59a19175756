// Descriptors that come and go.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

// Accepts, watches, reads a request, answers, stops and closes.
class short_server {
 public:
  static constexpr std::size_t message_bytes = 64;

  short_server() {
    const int fd = checked(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    checked(::bind(fd, address(), size), "bind");
    checked(listen(fd, SOMAXCONN), "listen");
    checked(getsockname(fd, address(), &size), "getsockname");
    listener_.open<&short_server::on_connection>(loop_, this, fd);
  }

  int connect_and_ask() {
    const int fd = checked(::socket(AF_INET, SOCK_STREAM, 0), "socket");
    // A reset in place of the last FIN keeps TIME_WAIT from using up the ports.
    const linger reset{1, 0};
    checked(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), "setsockopt");
    checked(connect(fd, address(), sizeof address_), "connect");
    send_all(fd, message_bytes);
    return fd;
  }

  void serve(std::size_t connections) {
    unanswered_ = connections;
    loop_.run();
  }

 private:
  struct connection {
    void on_request(std::size_t bytes) {
      if (--server.unanswered_ == 0) server.loop_.stop();
      stream.send(bytes);
      stream.close_and_delete(server.loop_, this);
    }
    short_server& server;
    lib::stream stream;
  };

  void on_connection() {
    auto* accepted = new connection{*this, {}};
    accepted->stream.accept<&connection::on_request>(loop_, accepted, listener_);
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  lib::loop loop_;
  lib::listener listener_;
  sockaddr_in address_{};
  std::size_t unanswered_ = 0;
};

// The clients take turns with the server on one thread, and only the server is timed.
inline void short_connections(const settings& given) {
  short_server server;
  std::vector<int> clients(given.count("together"));
  report(measure(given, 50, 100, [&](stopwatch& watch) {
    watch.stop();
    for (int& client : clients) client = server.connect_and_ask();
    watch.start();
    server.serve(clients.size());
    watch.stop();
    for (const int client : clients) {
      // This asks for more than the answer, so it returns only if the server has closed.
      const ssize_t count = recv(client, scratch, sizeof scratch, MSG_WAITALL);
      require(count == short_server::message_bytes, "a client got no answer");
      close(client);
    }
    watch.start();
    return clients.size();
  }));
}

// A new socket that is watched for reading.
struct newcomer {
  void watch(lib::loop& loop, counter& reads) {
    reads_ = &reads;
    watcher.open<&newcomer::read>(loop, this, fd);
    watcher.start_reading(loop);
  }
  void read() {
    require(recv(fd, scratch, sizeof scratch, 0) == 1, "a quiet socket was reported readable");
    reads_->add();
  }

  lib::readiness watcher;
  int fd = -1;
  counter* reads_ = nullptr;
};

// Watches new sockets, `batch` in an iteration, until the loop has settled, and then stops. If they
// are ready, each is read once and stays watched. Making and closing them is not timed.
inline void new_interest(const settings& given) {
  const std::size_t batch = given.count("batch");
  const bool ready = given["ready"] != 0;
  lib::loop loop;
  counter reads;
  std::vector<newcomer> sockets(given.count("pairs") * 2);
  const auto await_reads = [&](std::size_t count) {
    while (reads.calls < count) loop.poll();
    reads.calls = 0;
  };

  report(measure(given, 1, 1, [&](stopwatch& watch) {
    watch.stop();
    for (std::size_t index = 0; index < sockets.size(); index += 2) {
      const socket_pair pair = make_socket_pair();
      sockets[index].fd = pair.near;
      sockets[index + 1].fd = pair.far;
    }
    for (const newcomer& each : sockets) {
      if (ready) send_all(each.fd, 1);
    }

    watch.start();
    for (std::size_t index = 0; index < sockets.size(); ++index) {
      sockets[index].watch(loop, reads);
      if ((index + 1) % batch == 0) loop.poll();
    }
    await_reads(ready ? sockets.size() : 0);
    // A registration that was put off has to be paid for too.
    for (int settling = 0; settling < 3; ++settling) loop.poll();
    watch.stop();

    send_all(sockets.front().fd, 1);
    send_all(sockets.back().fd, 1);
    await_reads(2);

    watch.start();
    for (newcomer& each : sockets) each.watcher.close(loop);
    loop.poll();
    watch.stop();
    for (const newcomer& each : sockets) close(each.fd);
    watch.start();
    return sockets.size();
  }));
}

inline void empty_iteration(const settings& given) {
  lib::loop loop;
  counter reads;
  const socket_pair pair = make_socket_pair();
  newcomer quiet{.watcher = {}, .fd = pair.near};
  quiet.watch(loop, reads);
  const outcome result = measure(given, 1, 1, [&](stopwatch&) {
    constexpr std::size_t iterations = 500;
    for (std::size_t index = 0; index < iterations; ++index) loop.poll();
    return iterations;
  });
  send_all(pair.far, 1);
  loop.poll();
  require(reads.calls == 1, "an iteration missed a ready socket");
  report(result);
}

}  // namespace bench
