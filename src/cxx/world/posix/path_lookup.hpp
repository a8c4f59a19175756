#pragma once

#include "world/seam.hpp"

namespace evloom::detail {

// Gives a descriptor's number, or a negated errno: EXDEV for a path that leaves the directory.
outcome open_confined(int directory, const std::string& path, int flags, disk access) noexcept;

}  // namespace evloom::detail
