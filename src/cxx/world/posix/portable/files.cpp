// No call on a file can be told not to wait for the disk, so all go to the pool.
#include "world/posix/system.hpp"

namespace evloom::detail {

outcome read_cached(int, mutable_buffer, off_t) noexcept { return -EAGAIN; }

outcome open_cached(const std::string&, int) noexcept { return -EAGAIN; }

outcome open_confined_by_kernel(int, const std::string&, int, disk) noexcept { return -EAGAIN; }

bool may_hold_lock(int) noexcept { return true; }

}  // namespace evloom::detail
