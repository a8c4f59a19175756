// Ends TLS, and passes the plain text on to another server. SIGHUP reloads the certificate.
#include <csignal>

#include "tls_proxy/serve.hpp"

using namespace example;

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: tls_proxy LISTEN UPSTREAM CERT KEY");
  // The reader of the log may leave.
  std::signal(SIGPIPE, SIG_IGN);
  run(serve_tls_proxy(argv[1], {argv[2]}, {argv[3], argv[4]}));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "tls_proxy: %s\n", failure.what());
  return 1;
}
