// The control messages that go with sendmsg and recvmsg.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace evloom::detail {

template <std::size_t Bytes>
struct alignas(cmsghdr) control_room : std::array<std::byte, Bytes> {};

// Appends to what `header.msg_control` holds. There must be room.
inline void add_control(msghdr& header, int level, int type, const void* value,
                        std::size_t size) noexcept {
  auto* const added = reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(header.msg_control) +
                                                 header.msg_controllen);
  std::memset(added, 0, CMSG_SPACE(size));
  added->cmsg_len = CMSG_LEN(size);
  added->cmsg_level = level;
  added->cmsg_type = type;
  std::memcpy(CMSG_DATA(added), value, size);
  header.msg_controllen += CMSG_SPACE(size);
}

// False if it is another message, or was cut short.
template <class Value>
bool read_control(const cmsghdr& control, int level, int type, Value& value) noexcept {
  if (control.cmsg_level != level || control.cmsg_type != type) return false;
  if (control.cmsg_len < CMSG_LEN(sizeof value)) return false;
  std::memcpy(&value, CMSG_DATA(&control), sizeof value);
  return true;
}

}  // namespace evloom::detail
