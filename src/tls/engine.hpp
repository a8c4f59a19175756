// TLS without I/O: bytes in, bytes out. No call waits, and none leaves work half done.
#pragma once

#include <string_view>

#include "context.hpp"

namespace evloom::tls {

class engine {
 public:
  // The bytes on the wire, in memory. They are copied once, to or from OpenSSL's record.
  class wire {
   public:
    virtual std::string_view received() const noexcept = 0;
    virtual void consume(std::size_t count) noexcept = 0;
    // Takes all of the bytes, or fails the engine.
    virtual result<void> emit(const_buffer bytes) noexcept = 0;

   protected:
    ~wire() = default;
  };

  // A server, until call_server makes it a client.
  engine(std::shared_ptr<profile> settings, wire& bytes);
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;

  result<void> call_server(std::string_view name);

  // False or 0 means that nothing has happened, and that more must be received first. Every error
  // is final, except errc::end_of_stream, after which writing may go on.
  result<bool> shake_hands() noexcept;
  result<bool> has_plain_text() noexcept;
  result<std::size_t> decrypt(mutable_buffer buffer) noexcept;
  result<std::size_t> encrypt(const_buffer buffer) noexcept;
  result<bool> say_goodbye() noexcept;

  bool failed() const noexcept { return !status_; }
  // Whether the last step of the handshake emits nothing but a ticket.
  bool ends_with_ticket() const noexcept;

  std::string protocol() const;
  std::string server_name() const;
  std::string peer_subject() const;
  std::string version() const { return SSL_get_version(ssl_.get()); }
  bool resumed() const noexcept { return SSL_session_reused(ssl_.get()) != 0; }

 private:
  static const BIO_METHOD* bio_method();
  static int bio_read(BIO* bio, char* data, std::size_t size, std::size_t* count) noexcept;
  static int bio_write(BIO* bio, const char* data, std::size_t size, std::size_t* count) noexcept;

  bool may_decrypt() const noexcept;
  // Of a call that did not succeed. Empty if it only needs more input.
  std::error_code error_of(int outcome) noexcept;
  template <class T>
  result<T> none_or_error(int outcome) noexcept;

  std::shared_ptr<profile> profile_;
  wire& wire_;
  // What a client has called.
  std::string host_;
  owned<SSL> ssl_;
  result<void> status_;
  bool heard_peer_ = false;
  bool peer_finished_ = false;
  bool finished_ = false;
};

}  // namespace evloom::tls
