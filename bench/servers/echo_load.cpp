// Load for an echo server on loopback: each connection has one 64-byte request under way at a time.

#include <netinet/in.h>
#include <sys/socket.h>

#include <vector>

#include "support.hpp"

int main(int count, char** words) {
  using namespace bench;
  constexpr ssize_t message_bytes = 64;
  const settings given("port=0 connections=50 rounds=100", std::span(words, count).subspan(1));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(given.count("port"));

  std::vector<int> connections(given.count("connections"));
  for (int& fd : connections) {
    fd = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address), "connect");
    send_all(fd, message_bytes);
  }
  for (std::size_t left = given.count("rounds"); left > 0; --left) {
    for (const int fd : connections) {
      require(recv(fd, scratch, message_bytes, MSG_WAITALL) == message_bytes, "an echo was lost");
      if (left > 1) send_all(fd, message_bytes);
    }
  }
}
