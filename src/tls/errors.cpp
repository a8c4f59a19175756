#include "evloom/tls.hpp"
#include "openssl.hpp"

namespace evloom::tls {
namespace {

// Beyond errc, a code is one of these plus a number of OpenSSL's.
constexpr int first_verdict = 1000;
constexpr int first_alert = 2000;
constexpr int first_reason = 3000;

std::string openssl_message(int code) {
  if (code < first_verdict) return "unknown error";
  if (code < first_alert) {
    return std::string("the peer's certificate is not valid: ") +
           X509_verify_cert_error_string(code - first_verdict);
  }
  if (code < first_reason) {
    return std::string("the peer gave up: ") + SSL_alert_desc_string_long(code - first_alert);
  }
  const char* const text = ERR_reason_error_string(ERR_PACK(ERR_LIB_SSL, 0, code - first_reason));
  return std::string("TLS failed: ") + (text != nullptr ? text : "no reason was given");
}

class category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "evloom.tls"; }

  std::string message(int code) const override {
    switch (static_cast<errc>(code)) {
      case errc::expired: return "the peer's certificate has expired";
      case errc::not_yet_valid: return "the peer's certificate is not valid yet";
      case errc::wrong_name: return "the peer's certificate is for another name";
      case errc::unknown_issuer: return "the peer's certificate is from an unknown issuer";
      case errc::certificate_required: return "a client certificate is required";
      case errc::certificate_refused: return "the peer refused this side's certificate";
      case errc::plain_text: return "the peer speaks plain text, not TLS";
      case errc::no_common_version: return "no version of TLS in common: 1.2 is the oldest here";
      case errc::no_common_cipher: return "no cipher or signature algorithm in common";
      case errc::no_common_protocol: return "no application protocol (ALPN) in common";
      case errc::corrupt: return "a TLS record was damaged or forged";
      case errc::no_certificate: return "no certificate in PEM form, or a damaged one";
      case errc::no_key: return "no private key in PEM form, or a damaged one";
      case errc::encrypted_key: return "the private key needs a passphrase";
      case errc::key_mismatch: return "the private key does not match the certificate";
      case errc::bad_protocol_name: return "an ALPN protocol's name must have 1 to 255 bytes";
    }
    return openssl_message(code);
  }
};

std::error_code from_verdict(long verdict) noexcept {
  switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED: return errc::expired;
    case X509_V_ERR_CERT_NOT_YET_VALID: return errc::not_yet_valid;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH: return errc::wrong_name;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE: return errc::unknown_issuer;
    default: return {first_verdict + static_cast<int>(verdict), error_category()};
  }
}

std::error_code from_alert(int alert) noexcept {
  switch (alert) {
    case SSL_AD_CERTIFICATE_REQUIRED: return errc::certificate_required;
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_UNSUPPORTED_CERTIFICATE: return errc::certificate_refused;
    case SSL_AD_PROTOCOL_VERSION: return errc::no_common_version;
    case SSL_AD_NO_APPLICATION_PROTOCOL: return errc::no_common_protocol;
    case SSL_AD_BAD_RECORD_MAC: return errc::corrupt;
    default: return {first_alert + alert, error_category()};
  }
}

std::error_code from_reason(int reason) noexcept {
  constexpr int alert_count = 256;
  if (reason >= SSL_AD_REASON_OFFSET && reason < SSL_AD_REASON_OFFSET + alert_count) {
    return from_alert(reason - SSL_AD_REASON_OFFSET);
  }
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE: return errc::certificate_required;
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW: return errc::no_common_version;
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS:
    case SSL_R_NO_SUITABLE_KEY_SHARE: return errc::no_common_cipher;
    case SSL_R_NO_APPLICATION_PROTOCOL: return errc::no_common_protocol;
    case SSL_R_BAD_RECORD_TYPE:
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
    case SSL_R_ENCRYPTED_LENGTH_TOO_LONG:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
    case SSL_R_WRONG_VERSION_NUMBER: return errc::corrupt;
    default: return {first_reason + reason, error_category()};
  }
}

}  // namespace

const std::error_category& error_category() noexcept {
  static constinit category instance;
  return instance;
}

std::error_code take_openssl_error(long verdict) noexcept {
  // The oldest error of libssl's own is the cause. Those before it are libcrypto's details.
  int reason = 0;
  while (const unsigned long error = ERR_get_error()) {
    if (reason == 0 && ERR_GET_LIB(error) == ERR_LIB_SSL) reason = ERR_GET_REASON(error);
  }
  if (verdict != X509_V_OK) return from_verdict(verdict);
  if (reason == ERR_R_MALLOC_FAILURE) return std::make_error_code(std::errc::not_enough_memory);
  return from_reason(reason);
}

}  // namespace evloom::tls
