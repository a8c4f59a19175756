// TLS 1.2 and 1.3 over any stream. Link evloom::tls.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "evloom/reader.hpp"
#include "evloom/streams/any_stream.hpp"
#include "evloom/time.hpp"

namespace evloom::tls {

// Rarer failures have other codes of the same category, with OpenSSL's own words.
enum class errc {
  // The peer's certificate.
  expired = 1,
  not_yet_valid,
  wrong_name,
  unknown_issuer,
  // The peer.
  certificate_required,
  certificate_refused,
  plain_text,
  no_common_version,
  no_common_cipher,
  no_common_protocol,
  corrupt,
  // This side's options and files.
  no_certificate,
  no_key,
  encrypted_key,
  key_mismatch,
  bad_protocol_name,
};

EVLOOM_API const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(errc error) noexcept {
  return {static_cast<int>(error), error_category()};
}

}  // namespace evloom::tls

template <>
struct std::is_error_code_enum<evloom::tls::errc> : std::true_type {};

namespace evloom::detail {
class tls_configuration;
class tls_session;
}  // namespace evloom::detail

namespace evloom::tls {

// PEM files. The chain starts with this side's own certificate.
struct identity {
  std::string chain_file{};
  // Empty if the key is in `chain_file`.
  std::string key_file{};
};

struct server_options {
  // A client gets the one that is valid for the name that it asks for, or else the first.
  std::vector<identity> identities{};
  // For ALPN, the best first.
  std::vector<std::string> protocols{};
  // If it is set, a client must show a certificate from one of the issuers in it.
  std::string client_ca_file{};
  // Also admits clients that show none.
  bool admit_anonymous = false;
  duration handshake_limit = std::chrono::seconds(10);
};

struct client_options {
  // The issuers to trust, in place of the system's.
  std::string ca_file{};
  // Shown to a server that asks for it.
  std::optional<tls::identity> identity{};
  std::vector<std::string> protocols{};
  duration handshake_limit = std::chrono::seconds(10);
};

// Copies of a context share its state, and any threads may use them at once. The constructor reads
// the files, and throws a std::system_error that names the one at fault.
class EVLOOM_API server_context {
 public:
  explicit server_context(server_options options);

  // Reads the files again, for later handshakes. If it fails, nothing has changed.
  result<void> reload(std::string* faulty_file = nullptr) const;

 private:
  friend detail::tls_session;
  std::shared_ptr<detail::tls_configuration> configuration_;
};

// The same for clients. It remembers a session for each name, and resumes it.
class EVLOOM_API client_context {
 public:
  explicit client_context(client_options options = {});

  result<void> reload(std::string* faulty_file = nullptr) const;

 private:
  friend detail::tls_session;
  std::shared_ptr<detail::tls_configuration> configuration_;
};

// One task may read while others write; writers take turns. It must outlive its operations.
// Destroying it without finish_writing leaves the peer with errc::truncated.
class EVLOOM_API stream {
 public:
  // Closed, as it is after a move: operations give errc::closed.
  stream() noexcept;
  stream(stream&&) noexcept;
  stream& operator=(stream&&) noexcept;
  ~stream();

  // The end is errc::end_of_stream after the peer's close_notify, and errc::truncated without it.
  // If it is cancelled, nothing is lost.
  task<result<std::size_t>> read_some(mutable_buffer buffer);
  task<result<void>> until_readable();

  // Ends when the bytes have gone to the stream below. Bytes that are encrypted cannot be taken
  // back, so if it is cancelled after that, it gives their count, and they leave with the next
  // write or flush, or while a read waits.
  task<result<std::size_t>> write_some(const_buffer buffer);
  task<result<void>> write_all(const_buffer buffer);
  task<result<void>> write_all(const_buffer buffer, std::size_t& written);
  task<result<void>> flush();
  // Sends close_notify. The stream below stays open, and the peer may go on sending.
  task<result<void>> finish_writing();

  // What ALPN chose, or nothing.
  std::string protocol() const;
  // The name that the client asked for, or nothing.
  std::string server_name() const;
  // Of the peer's verified certificate, as RFC 2253 writes it. Empty if it showed none.
  std::string peer_subject() const;
  // "TLSv1.2" or "TLSv1.3".
  std::string version() const;
  bool resumed() const noexcept;

 private:
  friend detail::tls_session;
  std::unique_ptr<detail::tls_session> session_;
};

// These shake hands over `lower`, which is moved in or lent with std::ref. After a failure or a
// cancellation it is of no more use. `name` is the host name or IP address that the server's
// certificate must be valid for.
EVLOOM_API task<result<stream>> accept(streams::any_stream lower, const server_context& context);
EVLOOM_API task<result<stream>> connect(streams::any_stream lower, const client_context& context,
                                        std::string_view name);

// For STARTTLS. They take what `plain` has read ahead from `lower` as the start of the handshake,
// so that it can never pass for protected text.
EVLOOM_API task<result<stream>> accept(streams::any_stream lower, const server_context& context,
                                       buffered_reader& plain);
EVLOOM_API task<result<stream>> connect(streams::any_stream lower, const client_context& context,
                                        std::string_view name, buffered_reader& plain);

}  // namespace evloom::tls
