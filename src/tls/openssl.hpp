// Owning OpenSSL's objects, and reading its errors.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <new>
#include <system_error>

namespace evloom::tls {

struct openssl_deleter {
  void operator()(BIO* bio) const noexcept { BIO_free(bio); }
  void operator()(BIO_METHOD* method) const noexcept { BIO_meth_free(method); }
  void operator()(EVP_PKEY* key) const noexcept { EVP_PKEY_free(key); }
  void operator()(GENERAL_NAMES* names) const noexcept { GENERAL_NAMES_free(names); }
  void operator()(OSSL_LIB_CTX* library) const noexcept { OSSL_LIB_CTX_free(library); }
  void operator()(SSL* ssl) const noexcept { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const noexcept { SSL_CTX_free(context); }
  void operator()(SSL_SESSION* session) const noexcept { SSL_SESSION_free(session); }
  void operator()(STACK_OF(X509) * list) const noexcept { sk_X509_pop_free(list, X509_free); }
  void operator()(X509* certificate) const noexcept { X509_free(certificate); }
};

template <class T>
using owned = std::unique_ptr<T, openssl_deleter>;

// For what OpenSSL can fail to make only for want of memory.
template <class T>
owned<T> own(T* made) {
  if (made == nullptr) throw std::bad_alloc();
  return owned<T>(made);
}

// Empties this thread's queue of errors, and returns the cause. `verdict` is the result of
// verifying the peer's certificate, if that was done.
std::error_code take_openssl_error(long verdict = X509_V_OK) noexcept;

}  // namespace evloom::tls
