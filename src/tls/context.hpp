// A context's options, and what was last loaded from them.
#pragma once

#include <map>
#include <mutex>
#include <variant>

#include "credentials.hpp"

namespace evloom::tls {

// One loading of the files. Each connection keeps its own alive, so a reload disturbs none.
class profile {
 public:
  // These throw load_failure. One that is made on a simulated host has secrets that follow the
  // seed, and must serve only that host.
  profile(const server_options& options, file_set& disk);
  profile(const client_options& options, file_set& disk);
  profile(const profile&) = delete;
  profile& operator=(const profile&) = delete;

  SSL_CTX* native() const noexcept { return context_.get(); }
  bool is_simulated() const noexcept { return library_ != nullptr; }
  duration handshake_limit() const noexcept { return handshake_limit_; }

  // Has a client offer the last session with `host`, and keeps the next. `host` must outlive `ssl`.
  result<void> resume(SSL* ssl, std::string& host);

 private:
  profile(const SSL_METHOD* method, const std::vector<std::string>& protocols, duration limit);
  void add_identity(file_set& disk, const identity& files);
  void trust(file_set& disk, const std::string& ca_file, bool announces);
  void trust_system();
  bool present_identity(SSL* ssl) const;
  bool choose_protocol(std::string_view offered, std::string_view& chosen) const noexcept;
  static int on_session(SSL* ssl, SSL_SESSION* session) noexcept;
  void remember(const std::string& host, const SSL_SESSION& session);
  owned<SSL_SESSION> recall(const std::string& host);

  // Null for the default one.
  OSSL_LIB_CTX* library_;
  owned<SSL_CTX> context_;
  duration handshake_limit_;
  // As ALPN sends them: each name follows its length.
  std::string protocols_;
  std::vector<credentials> identities_;
  std::map<std::string, std::vector<std::size_t>> identities_by_name_;

  std::mutex sessions_lock_;
  std::map<std::string, owned<SSL_SESSION>> sessions_;
};

}  // namespace evloom::tls

namespace evloom::detail {

// Real connections share one profile. Each simulated host has its own, as a process would.
class tls_configuration : public std::enable_shared_from_this<tls_configuration> {
 public:
  using either_options = std::variant<tls::server_options, tls::client_options>;

  explicit tls_configuration(either_options options) : options_(std::move(options)) {}
  // Throws std::system_error.
  static std::shared_ptr<tls_configuration> make(either_options options);

  result<void> reload(std::string* faulty_file);
  result<std::shared_ptr<tls::profile>> current();

 private:
  std::shared_ptr<tls::profile> load(tls::file_set& disk) const;

  const either_options options_;
  // Held throughout a reload, so that older files never replace newer ones.
  std::mutex reload_lock_;
  std::mutex current_lock_;
  // Those of the first loading, or of the latest outside a simulation.
  std::shared_ptr<tls::file_set> files_;
  // Null while only simulated hosts have used it.
  std::shared_ptr<tls::profile> current_;
};

}  // namespace evloom::detail
