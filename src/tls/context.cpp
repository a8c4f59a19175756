#include "context.hpp"

#include <algorithm>

#include "simulated_host.hpp"

namespace evloom::tls {
namespace {

constexpr std::size_t most_remembered_sessions = 1024;
constexpr std::size_t longest_protocol_name = 255;
// 112 bits: RSA keys of 2,048 bits, and no SHA-1 signatures.
constexpr int least_security_level = 2;

// AES-128 with SHA-256 costs least. A client that puts ChaCha20 first lacks AES instructions, and
// gets its wish.
constexpr const char* server_suites =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr const char* server_ciphers_of_1_2 = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
// The same on every system, unlike OpenSSL's own.
constexpr const char* simulated_trust_store = "/etc/ssl/certs/ca-certificates.crt";

void require(long outcome, const std::string& file = {}) {
  if (outcome != 1) throw load_failure{take_openssl_error(), file};
}

const unsigned char* bytes_of(std::string_view text) noexcept {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string_view take_protocol(std::string_view& list) noexcept {
  const std::string_view name = list.substr(1, static_cast<unsigned char>(list.front()));
  list.remove_prefix(1 + name.size());
  return name;
}

// OpenSSL keeps the name in the session only if a callback accepts it.
int accept_any_name(SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; }

}  // namespace

profile::profile(const SSL_METHOD* method, const std::vector<std::string>& protocols,
                 duration limit)
    : library_(simulated_host::current() != nullptr ? seeded_library() : nullptr),
      context_(SSL_CTX_new_ex(library_, nullptr, method)),
      handshake_limit_(limit) {
  require(context_ != nullptr);
  // The system's configuration may ask for more, but not for less.
  if (SSL_CTX_get_min_proto_version(native()) < TLS1_2_VERSION) {
    require(SSL_CTX_set_min_proto_version(native(), TLS1_2_VERSION));
  }
  SSL_CTX_set_security_level(native(),
                             std::max(SSL_CTX_get_security_level(native()), least_security_level));
  SSL_CTX_set_options(native(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_mode(native(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                 SSL_MODE_NO_AUTO_CHAIN);
  for (const std::string& name : protocols) {
    if (name.empty() || name.size() > longest_protocol_name) {
      throw load_failure{errc::bad_protocol_name, {}};
    }
    protocols_.append(1, static_cast<char>(name.size())).append(name);
  }
}

profile::profile(const server_options& options, file_set& disk)
    : profile(TLS_server_method(), options.protocols, options.handshake_limit) {
  if (options.identities.empty()) throw load_failure{errc::no_certificate, {}};
  SSL_CTX_set_options(native(), SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  require(SSL_CTX_set_ciphersuites(native(), server_suites));
  require(SSL_CTX_set_cipher_list(native(), server_ciphers_of_1_2));

  // Tickets resume a session with no state here, and so with no lock between threads. Each
  // handshake gives a new one, so one is enough.
  SSL_CTX_set_session_cache_mode(native(), SSL_SESS_CACHE_OFF);
  require(SSL_CTX_set_num_tickets(native(), 1));
  if (is_simulated()) date_tickets_by_host(native());
  const std::string_view session_kind = "evloom";
  require(SSL_CTX_set_session_id_context(native(), bytes_of(session_kind), session_kind.size()));

  for (const identity& files : options.identities) add_identity(disk, files);
  SSL_CTX_set_tlsext_servername_callback(native(), accept_any_name);
  if (identities_.size() > 1) {
    const auto present = [](SSL* ssl, void* self) {
      try {
        return static_cast<const profile*>(self)->present_identity(ssl) ? 1 : 0;
      } catch (const std::bad_alloc&) {
        return 0;
      }
    };
    SSL_CTX_set_cert_cb(native(), present, this);
  }

  if (!protocols_.empty()) {
    const auto choose = [](SSL*, const unsigned char** name, unsigned char* length,
                           const unsigned char* offered, unsigned size, void* self) {
      std::string_view chosen;
      const std::string_view list(reinterpret_cast<const char*>(offered), size);
      if (!static_cast<const profile*>(self)->choose_protocol(list, chosen)) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
      }
      *name = bytes_of(chosen);
      *length = static_cast<unsigned char>(chosen.size());
      return SSL_TLSEXT_ERR_OK;
    };
    SSL_CTX_set_alpn_select_cb(native(), choose, this);
  }

  if (!options.client_ca_file.empty()) {
    trust(disk, options.client_ca_file, true);
    const int demand = options.admit_anonymous ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    SSL_CTX_set_verify(native(), SSL_VERIFY_PEER | demand, nullptr);
  }
}

profile::profile(const client_options& options, file_set& disk)
    : profile(TLS_client_method(), options.protocols, options.handshake_limit) {
  SSL_CTX_set_verify(native(), SSL_VERIFY_PEER, nullptr);
  if (options.ca_file.empty()) {
    trust_system();
  } else {
    trust(disk, options.ca_file, false);
  }
  if (options.identity) add_identity(disk, *options.identity);
  // This one call returns 0 for success.
  require(SSL_CTX_set_alpn_protos(native(), bytes_of(protocols_), protocols_.size()) == 0);
  SSL_CTX_set_session_cache_mode(native(), SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  require(SSL_CTX_set_app_data(native(), this));
  SSL_CTX_sess_set_new_cb(native(), on_session);
}

void profile::add_identity(file_set& disk, const identity& files) {
  const credentials& added = identities_.emplace_back(disk, files, library_);
  // This also refuses a key that is too weak, now rather than in some handshake.
  require(SSL_CTX_use_cert_and_key(native(), added.certificate.get(), added.key.get(),
                                   added.issuers.get(), 1),
          files.chain_file);
  for (const std::string& name : added.names()) {
    identities_by_name_[name].push_back(identities_.size() - 1);
  }
}

void profile::trust(file_set& disk, const std::string& ca_file, bool announces) {
  const owned<STACK_OF(X509)> issuers = read_certificates(disk, ca_file);
  for (int index = 0; index < sk_X509_num(issuers.get()); ++index) {
    X509* const issuer = sk_X509_value(issuers.get(), index);
    require(X509_STORE_add_cert(SSL_CTX_get_cert_store(native()), issuer), ca_file);
    if (announces) require(SSL_CTX_add_client_CA(native(), issuer), ca_file);
  }
  // What the user names is trusted, even if it is not a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(native()), X509_V_FLAG_PARTIAL_CHAIN);
}

void profile::trust_system() {
  if (!is_simulated()) return require(SSL_CTX_set_default_verify_paths(native()));
  if (!simulated_host::current()->read_file(simulated_trust_store)) return;
  file_set disk;
  trust(disk, simulated_trust_store, false);
}

bool profile::present_identity(SSL* ssl) const {
  const char* const asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  const std::string host = canonical_host(asked != nullptr ? asked : "");
  auto found = identities_by_name_.find(host);
  if (const std::size_t dot = host.find('.');
      found == identities_by_name_.end() && dot != std::string::npos) {
    found = identities_by_name_.find('*' + host.substr(dot));
  }
  const auto use = [&](std::size_t index) {
    const credentials& one = identities_[index];
    return SSL_use_cert_and_key(ssl, one.certificate.get(), one.key.get(), one.issuers.get(), 1) ==
           1;
  };
  SSL_certs_clear(ssl);
  if (found == identities_by_name_.end()) return use(0);
  // OpenSSL keeps the last for each type of key, and picks a type that the client knows.
  return std::all_of(found->second.rbegin(), found->second.rend(), use);
}

bool profile::choose_protocol(std::string_view offered, std::string_view& chosen) const noexcept {
  for (std::string_view ours = protocols_; !ours.empty();) {
    chosen = take_protocol(ours);
    for (std::string_view theirs = offered; !theirs.empty();) {
      if (take_protocol(theirs) == chosen) return true;
    }
  }
  return false;
}

result<void> profile::resume(SSL* ssl, std::string& host) {
  const owned<SSL_SESSION> earlier = recall(host);
  if (SSL_set_app_data(ssl, &host) != 1 || (earlier && SSL_set_session(ssl, earlier.get()) != 1)) {
    return take_openssl_error();
  }
  return {};
}

int profile::on_session(SSL* ssl, SSL_SESSION* session) noexcept {
  auto& self = *static_cast<profile*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
  try {
    self.remember(*static_cast<const std::string*>(SSL_get_app_data(ssl)), *session);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The next connection makes a full handshake.
  }
  return 0;
}

// The sessions here are copies, because OpenSSL spoils that of a connection which ends abruptly.
void profile::remember(const std::string& host, const SSL_SESSION& session) {
  owned<SSL_SESSION> copy = own(SSL_SESSION_dup(&session));
  if (is_simulated()) SSL_SESSION_set_time(copy.get(), host_time());
  const std::lock_guard held(sessions_lock_);
  if (sessions_.size() == most_remembered_sessions && !sessions_.contains(host)) {
    sessions_.erase(std::min_element(sessions_.begin(), sessions_.end(), [](auto& a, auto& b) {
      return SSL_SESSION_get_time(a.second.get()) < SSL_SESSION_get_time(b.second.get());
    }));
  }
  sessions_[host] = std::move(copy);
}

owned<SSL_SESSION> profile::recall(const std::string& host) {
  const std::lock_guard held(sessions_lock_);
  const auto found = sessions_.find(host);
  if (found == sessions_.end()) return nullptr;
  if (SSL_SESSION_get_protocol_version(found->second.get()) == TLS1_2_VERSION) {
    return own(SSL_SESSION_dup(found->second.get()));
  }
  // A ticket that is used twice lets an observer link the connections (RFC 8446, C.4).
  return std::move(sessions_.extract(found).mapped());
}

server_context::server_context(server_options options)
    : configuration_(detail::tls_configuration::make(std::move(options))) {}

result<void> server_context::reload(std::string* faulty_file) const {
  return configuration_->reload(faulty_file);
}

client_context::client_context(client_options options)
    : configuration_(detail::tls_configuration::make(std::move(options))) {}

result<void> client_context::reload(std::string* faulty_file) const {
  return configuration_->reload(faulty_file);
}

}  // namespace evloom::tls

namespace evloom::detail {

std::shared_ptr<tls_configuration> tls_configuration::make(either_options options) {
  auto made = std::make_shared<tls_configuration>(std::move(options));
  std::string faulty_file;
  const result<void> loaded = made->reload(&faulty_file);
  loaded.value(faulty_file);
  return made;
}

std::shared_ptr<tls::profile> tls_configuration::load(tls::file_set& disk) const {
  ERR_clear_error();
  return std::visit(
      [&](const auto& options) { return std::make_shared<tls::profile>(options, disk); }, options_);
}

result<void> tls_configuration::reload(std::string* faulty_file) try {
  const std::lock_guard reloading(reload_lock_);
  auto files = std::make_shared<tls::file_set>();
  std::shared_ptr<tls::profile> loaded = load(*files);
  const std::lock_guard held(current_lock_);
  if (tls::simulated_host* const host = tls::simulated_host::current()) {
    if (files_ == nullptr) files_ = files;
    host->copy_of(weak_from_this()) = {std::move(loaded), files_};
  } else {
    files_.swap(files);
    current_.swap(loaded);
  }
  return {};
} catch (const tls::load_failure& failure) {
  if (faulty_file != nullptr) *faulty_file = failure.file;
  return failure.error;
}

result<std::shared_ptr<tls::profile>> tls_configuration::current() try {
  const std::lock_guard held(current_lock_);
  if (tls::simulated_host* const host = tls::simulated_host::current()) {
    tls::simulated_host::copy& its_own = host->copy_of(weak_from_this());
    if (its_own.basis != files_) its_own = {load(*files_), files_};
    return its_own.loaded;
  }
  if (current_ == nullptr) current_ = load(*files_);
  return current_;
} catch (const tls::load_failure& failure) {
  return failure.error;
}

}  // namespace evloom::detail
