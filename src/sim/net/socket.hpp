// What stream and datagram sockets share: options, and a local address.
#pragma once

#include "sim/base/resource.hpp"
#include "sim/net/network.hpp"

namespace evloom::detail::simulated {

class socket : public resource {
 public:
  ~socket() override;

  // Any option is kept and given back. Only some have an effect.
  virtual outcome set_option(int level, int name, const_buffer value);
  outcome get_option(int level, int name, mutable_buffer value) const noexcept;

  outcome bind(const address& where);
  address local_address() const noexcept;
  virtual outcome connect(const address& where, bool again) = 0;
  virtual result<address> peer_address() const noexcept = 0;

 protected:
  socket(station& here, int family, protocol kind) noexcept;

  int number_option(int level, int name) const noexcept;
  int number_option(option_key key) const noexcept { return number_option(key.level, key.name); }
  void inherit_options(const socket& from) { options_ = from.options_; }

  // An errno if the socket cannot use such an address.
  int check_family(const address& where) const noexcept;
  // Whether what is sent to that address is for this socket.
  bool covers(const ip& wanted) const noexcept;
  // Whether it keeps others from its port even if they all have SO_REUSEADDR.
  virtual bool is_listening() const noexcept { return false; }
  bool is_in_the_way() const noexcept;
  outcome take_port(place wanted);
  // The Unix socket that is bound there.
  result<socket*> find_unix(const address& where) const;
  void unbind() noexcept;

  station& here_;
  const int family_;
  const protocol protocol_;
  place local_;
  bool has_port_ = false;
  // Null unless it is a Unix socket with a name.
  std::shared_ptr<const address> unix_name_;

 private:
  struct option {
    int level;
    int name;
    std::string value;
  };

  int default_option(int level, int name) const noexcept;
  outcome bind_unix(const address& where);

  std::vector<option> options_;
  std::string unix_key_;
};

// Of a Unix socket without a name.
address unnamed_address() noexcept;

// The same choice for the same peer, as with SO_REUSEPORT.
std::size_t choice_for(const place& peer, std::size_t count) noexcept;

}  // namespace evloom::detail::simulated
