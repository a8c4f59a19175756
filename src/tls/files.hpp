// The files that a context is loaded from.
#pragma once

#include <map>
#include <string>

#include "openssl.hpp"

namespace evloom::tls {

// Thrown while a context is loaded. `file` is empty if the options themselves are at fault.
struct load_failure {
  std::error_code error;
  std::string file;
};

[[noreturn]] void fail_to_load(std::error_code error, const std::string& file);

// Reads each file once, from the simulated host's disk if there is one. What it has read lets any
// host load the same context later. Once it has them all, any threads may use it.
class file_set {
 public:
  // The result must not outlive this object.
  owned<BIO> open(const std::string& file);

 private:
  std::map<std::string, owned<BIO>> texts_;
};

}  // namespace evloom::tls
