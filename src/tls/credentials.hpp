// Certificates and keys from PEM files.
#pragma once

#include <string>
#include <vector>

#include "evloom/tls.hpp"
#include "files.hpp"

namespace evloom::tls {

// At least one.
owned<STACK_OF(X509)> read_certificates(file_set& disk, const std::string& file);

struct credentials {
  // The key signs with the randomness of `library`.
  credentials(file_set& disk, const identity& files, OSSL_LIB_CTX* library);

  // The DNS names that the certificate is for, in lower case. Some may start with "*.".
  std::vector<std::string> names() const;

  owned<STACK_OF(X509)> issuers;
  owned<X509> certificate;
  owned<EVP_PKEY> key;
};

// In lower case, and without a final dot.
std::string canonical_host(std::string_view name);

}  // namespace evloom::tls
