#pragma once

#include "evloom/sim/inside.hpp"
#include "sim/net/conversation.hpp"
#include "sim/net/socket.hpp"

namespace evloom::detail::simulated {

// A listener, or one end of a connection or of a pipe.
class stream_socket final : public socket {
 public:
  using pair = std::array<std::shared_ptr<stream_socket>, 2>;

  stream_socket(station& here, int family) noexcept : socket(here, family, protocol::tcp) {}
  ~stream_socket() override;

  // The first end of a pipe only reads, and the second only writes.
  static pair make_pair(station& here, stream_kind kind);
  static pair make_pair(station& here, const sim::pair_options& settings);

  outcome read(mutable_buffer buffer) override;
  outcome write(std::span<const const_buffer> parts, std::size_t skipped) override;
  bool is_readable() const noexcept override;
  outcome set_option(int level, int name, const_buffer value) override;
  outcome connect(const address& where, bool again) override;
  result<address> peer_address() const noexcept override;
  outcome shut_down();
  outcome undelivered() const noexcept;

  outcome listen(int backlog);
  int backlog() const noexcept { return backlog_; }
  // Null if nobody is waiting.
  std::shared_ptr<stream_socket> accept();

  // For the network.
  static stream_socket* listening_at(station& here, const place& wanted,
                                     const place& caller) noexcept;
  // Linux holds one more than it was asked to.
  bool has_room() const noexcept { return waiting_.size() <= static_cast<std::size_t>(backlog_); }
  void enqueue(stream_end& arrived, std::shared_ptr<const address> caller = {});

 private:
  struct visitor {
    std::shared_ptr<stream_end> end;
    std::shared_ptr<const address> unix_name;
  };

  // What the ends of sim::make_stream_pair share.
  struct script {
    sim::pair_options settings;
    bool has_failed = false;
  };

  bool is_listening() const noexcept override { return backlog_ >= 0; }
  void attach(stream_end& end);
  stream_limits limits() const noexcept;
  outcome connect_unix(const address& where);
  outcome begin_call(place wanted);
  bool is_pipe() const noexcept { return end_->whole.kind == stream_kind::pipe; }

  std::shared_ptr<stream_end> end_;
  std::shared_ptr<script> script_;
  std::shared_ptr<const address> peer_unix_name_;
  fifo<visitor> waiting_;
  int backlog_ = -1;
};

}  // namespace evloom::detail::simulated
