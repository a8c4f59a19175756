#pragma once

#include <string>

namespace evloom::cli {

const char* backend_name(unsigned backend);

// Takes a name or libev's number for it, and fails with the cause if it does not work here.
unsigned working_backend(const std::string& text);

}  // namespace evloom::cli
