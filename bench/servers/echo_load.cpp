// Load for an echo server on loopback. Each connection has one request under way at a time.
// For each number on its input it makes that many requests, and then prints an empty line.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdio>
#include <vector>

#include "support.hpp"

int main(int count, char** words) {
  using namespace bench;
  const settings given("port=0 connections=100 bytes=64", std::span(words, count).subspan(1));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(given.count("port"));

  std::vector<int> connections(given.count("connections"));
  for (int& fd : connections) {
    const int on = 1;
    const timeval patience{20, 0};
    fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    checked(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "setsockopt");
    checked(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
  }

  const auto bytes = static_cast<ssize_t>(given.count("bytes"));
  const std::vector<char> request(bytes, 'x');
  std::vector<char> answer(bytes);
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the harness writes them.
  for (std::size_t requests = 0; std::scanf("%zu", &requests) == 1;) {
    const std::size_t rounds = requests / connections.size();
    for (std::size_t round = 0; round <= rounds; ++round) {
      for (const int fd : connections) {
        if (round != 0) {
          answer.back() = 0;
          require(recv(fd, answer.data(), bytes, MSG_WAITALL) == bytes && answer.back() == 'x',
                  "an echo was lost");
        }
        if (round != rounds) require(send(fd, request.data(), bytes, 0) == bytes, "send failed");
      }
    }
    std::puts("");
    std::fflush(stdout);
  }
}
