// Certificates and keys from PEM files.
#pragma once

#include <string>
#include <vector>

#include "evloom/tls.hpp"
#include "openssl.hpp"

namespace evloom::tls {

// Thrown while a context is loaded. `file` is empty if the options themselves are at fault.
struct load_failure {
  std::error_code error;
  std::string file;
};

// At least one.
owned<STACK_OF(X509)> read_certificates(const std::string& file);

struct credentials {
  explicit credentials(const identity& files);

  // The DNS names that the certificate is for, in lower case. Some may start with "*.".
  std::vector<std::string> names() const;

  owned<STACK_OF(X509)> issuers;
  owned<X509> certificate;
  owned<EVP_PKEY> key;
};

// In lower case, and without a final dot.
std::string canonical_host(std::string_view name);

}  // namespace evloom::tls
