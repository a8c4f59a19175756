#include "simulated_host.hpp"

#include "evloom/loop.hpp"
#include "evloom/sim/inside.hpp"

namespace evloom::tls {

#if EVLOOM_HAS_SIM

simulated_host* simulated_host::current() {
  // It draws once, so that the program's own random numbers do not depend on OpenSSL's appetite.
  struct running_host final : simulated_host {
    running_host() : simulated_host(sim::random_source()()) {}
    result<std::string> read_file(const std::string& path) const override {
      return sim::this_host().read_file(path);
    }
  };
  std::shared_ptr<void>* const state = detail::tls_state_of_host();
  if (state == nullptr) return nullptr;
  if (*state == nullptr) *state = std::make_shared<running_host>();
  return static_cast<running_host*>(state->get());
}

#else

simulated_host* simulated_host::current() { return nullptr; }

#endif

simulated_host::copy& simulated_host::copy_of(const std::weak_ptr<const void>& context) {
  std::erase_if(copies_, [](const auto& each) { return each.first.expired(); });
  return copies_[context];
}

std::time_t host_time() { return std::chrono::system_clock::to_time_t(loop::current().wall_now()); }

void date_tickets_by_host(SSL_CTX* context) {
  const auto stamp = [](SSL* ssl, void*) {
    SSL_SESSION_set_time(SSL_get_session(ssl), host_time());
    return 1;
  };
  const auto judge = [](SSL*, SSL_SESSION* session, const unsigned char*, std::size_t,
                        SSL_TICKET_STATUS status, void*) -> SSL_TICKET_RETURN {
    const bool is_ours = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    if (!is_ours ||
        host_time() - SSL_SESSION_get_time(session) > SSL_SESSION_get_timeout(session)) {
      return SSL_TICKET_RETURN_IGNORE_RENEW;
    }
    // So that OpenSSL, which judges it next, finds it fresh.
    SSL_SESSION_set_time(session, std::time(nullptr));
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
  };
  SSL_CTX_set_session_ticket_cb(context, stamp, judge, nullptr);
}

void follow_host_clock(SSL* ssl) {
  X509_VERIFY_PARAM_set_time(SSL_get0_param(ssl), host_time());
  // A client sends its ticket's age in real time. This makes that 0, which only early data minds.
  SSL_SESSION* const offered = SSL_is_server(ssl) == 0 ? SSL_get_session(ssl) : nullptr;
  if (offered != nullptr) SSL_SESSION_set_time(offered, std::time(nullptr));
}

}  // namespace evloom::tls
