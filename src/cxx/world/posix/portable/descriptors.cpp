#include "world/posix/conduits.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {

outcome transfer_with_nowait(int, direction, std::span<const iovec>) noexcept {
  return -EOPNOTSUPP;
}

// Opening /dev/fd/N duplicates the descriptor, so its flags would still be shared (fd(4)).
private_fd open_twin(const descriptor_state&, int) noexcept { return {}; }

// Without splice, bytes are copied.
class conduit_pool::pipe {};

conduit_pool::conduit_pool() noexcept = default;
conduit_pool::~conduit_pool() = default;

conduit* conduit_pool::borrow() noexcept { return nullptr; }

}  // namespace evloom::detail
