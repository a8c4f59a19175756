// Requests on files, which no poller can wait for.
//
// They never go to a ring either. Given offset -1, a ring takes no lock on the file's position, and
// does not advance it after a direct or a partly failed transfer.
#pragma once

#include "world/seam.hpp"

namespace evloom::detail {

// As io_engine's submit and withdraw.
bool submit_to_file(io_request& request) noexcept;
void withdraw_from_file(io_request& request) noexcept;

}  // namespace evloom::detail
