#include "credentials.hpp"

#include <openssl/pem.h>

namespace evloom::tls {
namespace {

// Without a callback, OpenSSL would ask at the terminal.
int refuse_passphrase(char*, int, int, void* asked) {
  *static_cast<bool*>(asked) = true;
  return -1;
}

owned<EVP_PKEY> read_key(file_set& disk, const std::string& file, OSSL_LIB_CTX* library) {
  bool asked = false;
  owned<EVP_PKEY> key(PEM_read_bio_PrivateKey_ex(disk.open(file).get(), nullptr, refuse_passphrase,
                                                 &asked, library, nullptr));
  if (!key) fail_to_load(asked ? errc::encrypted_key : errc::no_key, file);
  return key;
}

std::string host_in(const ASN1_STRING* name) {
  return canonical_host({reinterpret_cast<const char*>(ASN1_STRING_get0_data(name)),
                         static_cast<std::size_t>(ASN1_STRING_length(name))});
}

}  // namespace

owned<STACK_OF(X509)> read_certificates(file_set& disk, const std::string& file) {
  const owned<BIO> text = disk.open(file);
  owned<STACK_OF(X509)> list = own(sk_X509_new_null());
  bool asked = false;
  while (X509* const next = PEM_read_bio_X509_AUX(text.get(), nullptr, refuse_passphrase, &asked)) {
    if (sk_X509_push(list.get(), next) > 0) continue;
    X509_free(next);
    throw std::bad_alloc();
  }
  // A file that is still being written ends in the middle of a certificate.
  const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  if (!whole || sk_X509_num(list.get()) == 0) fail_to_load(errc::no_certificate, file);
  ERR_clear_error();
  return list;
}

credentials::credentials(file_set& disk, const identity& files, OSSL_LIB_CTX* library)
    : issuers(read_certificates(disk, files.chain_file)),
      certificate(sk_X509_shift(issuers.get())) {
  const std::string& key_file = files.key_file.empty() ? files.chain_file : files.key_file;
  key = read_key(disk, key_file, library);
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    fail_to_load(errc::key_mismatch, key_file);
}

std::vector<std::string> credentials::names() const {
  std::vector<std::string> found;
  const owned<GENERAL_NAMES> alternatives(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate.get(), NID_subject_alt_name, nullptr, nullptr)));
  for (int index = 0; index < sk_GENERAL_NAME_num(alternatives.get()); ++index) {
    const GENERAL_NAME* const name = sk_GENERAL_NAME_value(alternatives.get(), index);
    if (name->type == GEN_DNS) found.push_back(host_in(name->d.dNSName));
  }
  const X509_NAME* const subject = X509_get_subject_name(certificate.get());
  const int common = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (found.empty() && common >= 0) {
    found.push_back(host_in(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common))));
  }
  return found;
}

std::string canonical_host(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  std::string host(name);
  for (char& letter : host) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return host;
}

}  // namespace evloom::tls
