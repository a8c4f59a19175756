#include "credentials.hpp"

#include <openssl/pem.h>

#include <array>
#include <cerrno>
#include <cstdio>

namespace evloom::tls {
namespace {

constexpr std::size_t largest_file_bytes = 16 << 20;

[[noreturn]] void fail(std::error_code error, const std::string& file) {
  ERR_clear_error();
  throw load_failure{error, file};
}

// OpenSSL's own file reader takes a folder for an empty file, and reads a device for ever. Its
// secure memory is wiped when it is freed.
owned<BIO> read_file(const std::string& file) {
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  if (file.find('\0') != std::string::npos) fail({EINVAL, std::system_category()}, file);
  const std::unique_ptr<std::FILE, decltype(close)> source(std::fopen(file.c_str(), "re"));
  if (!source) fail({errno, std::system_category()}, file);
  std::setvbuf(source.get(), nullptr, _IONBF, 0);

  owned<BIO> text = own(BIO_new(BIO_s_secmem()));
  BIO_set_mem_eof_return(text.get(), 0);
  std::array<char, 4096> piece{};
  for (std::size_t total = 0; std::feof(source.get()) == 0;) {
    const std::size_t count = std::fread(piece.data(), 1, piece.size(), source.get());
    if (std::ferror(source.get()) != 0) fail({errno, std::system_category()}, file);
    const int stored = BIO_write(text.get(), piece.data(), static_cast<int>(count));
    OPENSSL_cleanse(piece.data(), count);
    if (count != 0 && stored <= 0) throw std::bad_alloc();
    if ((total += count) > largest_file_bytes) fail({EFBIG, std::system_category()}, file);
  }
  return text;
}

// Without a callback, OpenSSL would ask at the terminal.
int refuse_passphrase(char*, int, int, void* asked) {
  *static_cast<bool*>(asked) = true;
  return -1;
}

owned<EVP_PKEY> read_key(const std::string& file) {
  bool asked = false;
  owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(read_file(file).get(), nullptr, refuse_passphrase, &asked));
  if (!key) fail(asked ? errc::encrypted_key : errc::no_key, file);
  return key;
}

std::string host_in(const ASN1_STRING* name) {
  return canonical_host({reinterpret_cast<const char*>(ASN1_STRING_get0_data(name)),
                         static_cast<std::size_t>(ASN1_STRING_length(name))});
}

}  // namespace

owned<STACK_OF(X509)> read_certificates(const std::string& file) {
  const owned<BIO> text = read_file(file);
  owned<STACK_OF(X509)> list = own(sk_X509_new_null());
  bool asked = false;
  while (X509* const next = PEM_read_bio_X509_AUX(text.get(), nullptr, refuse_passphrase, &asked)) {
    if (sk_X509_push(list.get(), next) > 0) continue;
    X509_free(next);
    throw std::bad_alloc();
  }
  // A file that is still being written ends in the middle of a certificate.
  const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  if (!whole || sk_X509_num(list.get()) == 0) fail(errc::no_certificate, file);
  ERR_clear_error();
  return list;
}

credentials::credentials(const identity& files)
    : issuers(read_certificates(files.chain_file)), certificate(sk_X509_shift(issuers.get())) {
  const std::string& key_file = files.key_file.empty() ? files.chain_file : files.key_file;
  key = read_key(key_file);
  if (X509_check_private_key(certificate.get(), key.get()) != 1) fail(errc::key_mismatch, key_file);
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
