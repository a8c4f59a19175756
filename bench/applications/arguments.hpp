// The command line of the servers on Asio and on libuv. It decides which server they are:
//   PORT                           echo
//   PORT UPSTREAM_PORT             proxy
//   PORT UPSTREAM_PORT CERT KEY    TLS proxy
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace bench {

struct server_arguments {
  server_arguments(int count, char** words) {
    if (count != 2 && count != 3 && count != 5) {
      throw std::invalid_argument("arguments: PORT [UPSTREAM_PORT [CERT KEY]]");
    }
    port = std::stoi(words[1]);
    if (count > 2) upstream = std::stoi(words[2]);
    if (count > 3) certificate = words[3], key = words[4];
  }

  std::uint16_t port = 0;
  std::uint16_t upstream = 0;
  const char* certificate = nullptr;
  const char* key = nullptr;
};

inline constexpr std::size_t server_buffer_bytes = 64 << 10;

}  // namespace bench
