// The engine, joined to a stream.
//
//   read_some  <--  engine  <--  input_  (a buffered_reader)  <--  lower stream
//   write_some -->  engine  -->  output_ (a buffered_writer)  -->  lower stream
//
// Theory of operation
//
// The engine never waits, so cancellation can strike only in input_.fill and output_.flush, and
// both keep every byte when it does. Each operation calls the engine, waits in one of those two,
// and tries again.
//
// A record cannot be taken back, since the cipher has counted it. So a write first sends what is
// left of earlier ones, which it may give up at no cost, and only then encrypts. From there on its
// bytes count as written, whatever happens to the wait. This also bounds output_ to one write.
//
// One task may read while another writes, and either may need the other's direction:
//
// - The reader may have to send: an alert of the engine's, or the records of a cancelled write that
//   the peer is waiting for. Such bytes are `stranded_`. The reader sends them while it waits for
//   input, never before: if both peers sent without reading, full buffers would hold them for ever.
// - The writer may have to receive, since OpenSSL encrypts nothing while it has half of a ticket.
//   Whoever has `receive_turn_` waits for input for both, and the other looks at `arrivals_` before
//   it waits in turn.
//
// A TLS 1.3 server ends its handshake with a ticket, which no client waits for. It is kept back to
// go with the first bytes that are written. That saves a write, and a client that never reads
// cannot block the handshake with it, or reset the connection by closing with it unread.
#pragma once

#include "engine.hpp"
#include "evloom/streams/buffered_writer.hpp"

namespace evloom::detail {

class tls_session final : tls::engine::wire {
 public:
  tls_session(streams::any_stream lower, std::shared_ptr<tls::profile> settings,
              std::string read_ahead);

  // Takes what it needs from the context at once, so that the context need not outlive the task.
  template <class Context>
  static task<result<tls::stream>> open(streams::any_stream lower, const Context& context,
                                        std::optional<std::string> name, std::string read_ahead) {
    return establish(std::move(lower), context.configuration_->current(), std::move(name),
                     std::move(read_ahead));
  }

  task<result<std::size_t>> read_some(mutable_buffer buffer);
  task<result<void>> until_readable();
  task<result<std::size_t>> write_some(const_buffer buffer, bool has_turn);
  task<result<void>> write_all(const_buffer buffer, std::size_t* written);
  task<result<void>> flush();
  task<result<void>> finish_writing();

  const tls::engine& engine() const noexcept { return engine_; }

 private:
  static task<result<tls::stream>> establish(streams::any_stream lower,
                                             result<std::shared_ptr<tls::profile>> settings,
                                             std::optional<std::string> name,
                                             std::string read_ahead);
  task<result<void>> shake_hands();
  task<result<void>> receive();
  task<> send_alert();

  std::string_view received() const noexcept override {
    return read_ahead_.empty() ? input_.buffered() : read_ahead_;
  }

  void consume(std::size_t count) noexcept override {
    if (read_ahead_.empty()) return input_.consume(count);
    read_ahead_.erase(0, count);
  }

  result<void> emit(const_buffer bytes) noexcept override;

  streams::any_stream lower_;
  buffered_reader input_;
  streams::buffered_writer output_;
  // From before STARTTLS.
  std::string read_ahead_;
  // What the last step of the handshake has emitted, while it is kept from output_.
  std::string flight_;
  tls::engine engine_;
  semaphore read_turn_{1};
  semaphore write_turn_{1};
  semaphore receive_turn_{1};
  unsigned arrivals_ = 0;
  event stranded_;
  bool established_ = false;
  // The engine is working for a writer, who will send what it emits.
  bool encrypting_ = false;
};

}  // namespace evloom::detail
