#include "engine.hpp"

#include <algorithm>

#include "simulated_host.hpp"

namespace evloom::tls {
namespace {

// OpenSSL takes any error in the thread's queue for its own. Looking costs far less than clearing.
void forget_other_errors() noexcept {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

// A greeting starts with a record's type, or in SSL 2's form, with a high bit. Judging the first
// byte spares a peer that sends a short line from waiting out the time limit.
bool may_start_tls(unsigned char first) noexcept {
  return first == SSL3_RT_HANDSHAKE || first == SSL3_RT_ALERT || first == 0x80;
}

// As a certificate would have it: without an IPv6 address's brackets and zone.
std::string host_to_verify(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  if (name.find(':') != std::string_view::npos) name = name.substr(0, name.find('%'));
  return canonical_host(name);
}

// OpenSSL would take an empty name for no check at all, and a leading dot for any subdomain.
bool is_host_name(std::string_view host) noexcept {
  const auto allowed = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '-' ||
           letter == '_' || letter == '.';
  };
  return !host.empty() && host.size() <= TLSEXT_MAXLEN_host_name && host.front() != '.' &&
         std::all_of(host.begin(), host.end(), allowed);
}

}  // namespace

const BIO_METHOD* engine::bio_method() {
  // Never freed: a connection in a static object may outlast any destructor here.
  static const BIO_METHOD* const method = [] {
    owned<BIO_METHOD> made =
        own(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "evloom"));
    BIO_meth_set_read_ex(made.get(), bio_read);
    BIO_meth_set_write_ex(made.get(), bio_write);
    BIO_meth_set_ctrl(made.get(), [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made.release();
  }();
  return method;
}

int engine::bio_read(BIO* bio, char* data, std::size_t size, std::size_t* count) noexcept {
  wire& bytes = static_cast<engine*>(BIO_get_data(bio))->wire_;
  *count = bytes.received().copy(data, size);
  bytes.consume(*count);
  BIO_clear_retry_flags(bio);
  if (*count == 0) BIO_set_retry_read(bio);
  return *count != 0 ? 1 : 0;
}

int engine::bio_write(BIO* bio, const char* data, std::size_t size, std::size_t* count) noexcept {
  engine& self = *static_cast<engine*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  const result<void> taken = self.wire_.emit({data, size});
  if (!taken && self.status_) self.status_ = taken;
  *count = taken ? size : 0;
  return taken ? 1 : 0;
}

engine::engine(std::shared_ptr<profile> settings, wire& bytes)
    : profile_(std::move(settings)), wire_(bytes), ssl_(own(SSL_new(profile_->native()))) {
  BIO* const bio = own(BIO_new(bio_method())).release();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  SSL_set_accept_state(ssl_.get());
}

result<void> engine::call_server(std::string_view name) {
  host_ = host_to_verify(name);
  SSL_set_connect_state(ssl_.get());
  X509_VERIFY_PARAM* const check = SSL_get0_param(ssl_.get());
  if (host_.find('\0') != std::string::npos) return evloom::errc::bad_host;
  // OpenSSL reads an address up to the first space. SNI must not carry one (RFC 6066, 3).
  if (host_.find(' ') != std::string::npos ||
      X509_VERIFY_PARAM_set1_ip_asc(check, host_.c_str()) != 1) {
    if (!is_host_name(host_)) return evloom::errc::bad_host;
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_host(check, host_.data(), host_.size()) != 1 ||
        SSL_set_tlsext_host_name(ssl_.get(), host_.c_str()) != 1) {
      return take_openssl_error();
    }
  }
  return profile_->resume(ssl_.get(), host_);
}

std::error_code engine::error_of(int outcome) noexcept {
  const int kind = SSL_get_error(ssl_.get(), outcome);
  if (status_ && kind == SSL_ERROR_WANT_READ) return {};
  if (status_ && kind == SSL_ERROR_ZERO_RETURN) {
    peer_finished_ = true;
    return evloom::errc::end_of_stream;
  }
  const std::error_code cause = take_openssl_error(SSL_get_verify_result(ssl_.get()));
  if (status_) status_ = cause;
  return status_.error();
}

template <class T>
result<T> engine::none_or_error(int outcome) noexcept {
  if (const std::error_code error = error_of(outcome)) return error;
  return T{};
}

result<bool> engine::shake_hands() noexcept {
  if (!heard_peer_ && !wire_.received().empty()) {
    heard_peer_ = true;
    if (!may_start_tls(wire_.received().front())) status_ = make_error_code(errc::plain_text);
  }
  if (failed()) return status_.error();
  // A server that has heard nothing has nothing to do, and OpenSSL would allocate 50 KiB to wait.
  if (!heard_peer_ && SSL_is_server(ssl_.get()) != 0) return false;
  forget_other_errors();
  if (profile_->is_simulated()) follow_host_clock(ssl_.get());
  const int outcome = SSL_do_handshake(ssl_.get());
  if (outcome == 1) return true;
  return none_or_error<bool>(outcome);
}

bool engine::ends_with_ticket() const noexcept {
  return SSL_is_server(ssl_.get()) != 0 && SSL_version(ssl_.get()) == TLS1_3_VERSION;
}

// OpenSSL does not read ahead here, so without input it has at most the rest of one record.
bool engine::may_decrypt() const noexcept {
  return !wire_.received().empty() || SSL_pending(ssl_.get()) != 0;
}

result<bool> engine::has_plain_text() noexcept {
  if (failed()) return status_.error();
  if (peer_finished_) return evloom::errc::end_of_stream;
  if (!may_decrypt()) return false;
  forget_other_errors();
  char first = 0;
  const int outcome = SSL_peek(ssl_.get(), &first, 1);
  if (outcome == 1) return true;
  return none_or_error<bool>(outcome);
}

result<std::size_t> engine::decrypt(mutable_buffer buffer) noexcept {
  std::size_t total = 0;
  while (total < buffer.size() && !failed() && !peer_finished_ && may_decrypt()) {
    if (total == 0) forget_other_errors();
    std::size_t count = 0;
    if (SSL_read_ex(ssl_.get(), buffer.data() + total, buffer.size() - total, &count) != 1) {
      // The error is kept, so the bytes before it can be given first.
      if (const std::error_code error = error_of(0); error && total == 0) return error;
      break;
    }
    total += count;
  }
  if (total == 0 && failed()) return status_.error();
  if (total == 0 && peer_finished_) return evloom::errc::end_of_stream;
  return total;
}

result<std::size_t> engine::encrypt(const_buffer buffer) noexcept {
  if (failed()) return status_.error();
  if (finished_) return evloom::errc::closed;
  forget_other_errors();
  std::size_t count = 0;
  if (SSL_write_ex(ssl_.get(), buffer.data(), buffer.size(), &count) == 1) return count;
  return none_or_error<std::size_t>(0);
}

result<bool> engine::say_goodbye() noexcept {
  if (failed()) return status_.error();
  if (finished_) return true;
  forget_other_errors();
  // SSL_shutdown refuses while a ticket or a key update has only partly arrived.
  int outcome = SSL_in_init(ssl_.get()) != 0 ? SSL_do_handshake(ssl_.get()) : 1;
  if (outcome != 1) return none_or_error<bool>(outcome);
  outcome = SSL_shutdown(ssl_.get());
  if (outcome < 0) return none_or_error<bool>(outcome);
  return finished_ = true;
}

std::string engine::protocol() const {
  const unsigned char* name = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &length);
  return {name, name + length};
}

std::string engine::server_name() const {
  const char* const name = SSL_get_servername(ssl_.get(), TLSEXT_NAMETYPE_host_name);
  return canonical_host(name != nullptr ? name : "");
}

std::string engine::peer_subject() const {
  const X509* const certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr) return {};
  const owned<BIO> text = own(BIO_new(BIO_s_mem()));
  if (X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) < 0) {
    throw std::system_error(take_openssl_error());
  }
  char* start = nullptr;
  const long length = BIO_get_mem_data(text.get(), &start);
  return {start, start + length};
}

}  // namespace evloom::tls
