// Ways of finding a file by its path. Each gives a descriptor's number, or a negated errno.
#pragma once

#include "world/seam.hpp"

namespace evloom::detail {

// Gives EAGAIN unless the kernel's cache of names has the answer. `flags` must not create a file.
outcome open_cached(const std::string& path, int flags) noexcept;

// Gives EXDEV for a path that leaves the directory.
outcome open_confined(int directory, const std::string& path, int flags, disk access) noexcept;

}  // namespace evloom::detail
