// One non-blocking loopback connection of the load, plain or under TLS, and the loop that runs
// them.
#pragma once

#include <openssl/ssl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace bench {

class watched {
 public:
  virtual ~watched() = default;
  virtual void on_ready(std::uint32_t events) = 0;
};

class poller {
 public:
  // One that spins never sleeps, so that no server is charged for waking it.
  explicit poller(bool spins);

  void watch(int operation, int fd, std::uint32_t events, watched& handler) const;
  // Handles what is ready. Fails once `expecting` has held for too long with nothing ready.
  void turn(bool expecting = true);

 private:
  int fd_;
  bool spins_;
  double last_event_;
};

// TLS 1.3 with X25519 and AES-128-GCM and no resumption, so that no server has a choice.
SSL_CTX* make_tls_client();

int listen_on(std::uint16_t port);
int connect_to(std::uint16_t port);

class link {
 public:
  // Owns the descriptor. With a context, the first send also shakes hands.
  link(poller& loop, watched& handler, int fd, SSL_CTX* tls = nullptr);
  link(const link&) = delete;
  link& operator=(const link&) = delete;
  ~link();

  // Sends at most `most` bytes from the front of `bytes`, and removes them. While some remain,
  // the handler is called when it is worth trying again.
  void send(std::string_view& bytes, std::size_t most);
  // Empty if nothing has arrived, and no value if the connection is over.
  std::optional<std::string_view> receive(std::span<char> buffer);
  // There are bytes that the kernel no longer knows of.
  bool holds_input() const { return tls_ && SSL_has_pending(tls_.get()) == 1; }

 private:
  void watch_for_room(bool wanted);

  poller& loop_;
  watched& handler_;
  int fd_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
  bool wants_room_ = false;
};

}  // namespace bench
