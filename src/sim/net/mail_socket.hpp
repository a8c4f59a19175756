#pragma once

#include "sim/base/fifo.hpp"
#include "sim/net/socket.hpp"

namespace evloom::detail::simulated {

// A UDP or Unix datagram socket.
class mail_socket final : public socket {
 public:
  mail_socket(station& here, int family) noexcept : socket(here, family, protocol::udp) {}

  bool is_readable() const noexcept override { return !inbox_.empty() || error_ != 0; }
  outcome set_option(int level, int name, const_buffer value) override;
  outcome connect(const address& where, bool again) override;
  result<address> peer_address() const noexcept override;

  // These give 0 or a negated errno. `source` may be null.
  outcome send(const outgoing_datagram& datagram, const address* source);
  outcome receive(datagram_run& into);
  bool has_error() const noexcept { return error_ != 0; }

 private:
  struct letter {
    std::shared_ptr<const std::string> bytes;
    place from;
    place to;
    std::shared_ptr<const address> unix_sender{};
  };

  outcome connect_unix(const address& where);
  result<mail_socket*> find_receiver(const address& where) const;
  mail_socket* unix_peer() const noexcept;
  bool hears(const mail_socket& sender) const noexcept { return !peer_ || unix_peer() == &sender; }
  void leave_unix_peer() noexcept;
  outcome send_unix(const outgoing_datagram& datagram);
  outcome choose_source(const ip& receiver, const address* wanted, place& chosen);
  static void post(wire& way, const letter& sent);
  static void arrive(wire& way, const letter& sent);
  static void bounce(wire& way, const letter& refused);
  static std::vector<mail_socket*> receivers_of(station& here, const place& from, const place& to);
  bool has_room() const noexcept;
  void put(const letter& arrived);

  fifo<letter> inbox_;
  std::size_t inbox_bytes_ = 0;
  std::optional<address> peer_;
  // A Unix socket is connected to a socket, whatever becomes of that one's name.
  std::shared_ptr<mail_socket*> self_;
  std::weak_ptr<mail_socket*> unix_peer_;
  std::vector<ip> groups_;
  int error_ = 0;
};

}  // namespace evloom::detail::simulated
