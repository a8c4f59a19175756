// sendfile waits for the disk, and nothing tells beforehand whether it will. So files are copied.
#include "world/posix/posix_world.hpp"

namespace evloom::detail {

outcome posix_world::write_head(descriptor_state& socket, const_buffer head) noexcept {
  return write(socket, {&head, 1}, 0);
}

bool posix_world::can_send_file(descriptor_state&, std::uint64_t, std::size_t,
                                descriptor_state&) noexcept {
  return false;
}

outcome posix_world::send_file(descriptor_state&, std::uint64_t, std::size_t,
                               descriptor_state&) noexcept {
  return -EOPNOTSUPP;
}

}  // namespace evloom::detail
