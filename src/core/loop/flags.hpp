// LIBEV_FLAGS.
#pragma once

namespace evloom::core {

// The flags that a loop gets when the program asks for `flags`.
[[gnu::cold]] unsigned apply_environment(unsigned flags);

}  // namespace evloom::core
