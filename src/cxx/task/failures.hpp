#pragma once

#include <exception>

namespace evloom::detail {

// Makes a failure_group of the two if `into` holds one already.
void merge_failure(std::exception_ptr& into, std::exception_ptr another) noexcept;

}  // namespace evloom::detail
