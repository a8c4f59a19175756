// The control messages that go with sendmsg and recvmsg.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "evloom/address.hpp"

namespace evloom::detail {

// At least CMSG_SPACE, which NetBSD computes only at run time.
constexpr std::size_t control_space(std::size_t size) noexcept {
  const auto rounded = [](std::size_t bytes) { return (bytes + 15) / 16 * 16; };
  return rounded(sizeof(cmsghdr)) + rounded(size);
}

template <std::size_t Bytes>
struct alignas(cmsghdr) control_room : std::array<std::byte, Bytes> {};

inline msghdr header_for_sending(iovec& part, const address& receiver) noexcept {
  msghdr made{};
  made.msg_name = const_cast<sockaddr*>(receiver.native());
  made.msg_namelen = receiver.native_size();
  made.msg_iov = &part;
  made.msg_iovlen = 1;
  return made;
}

inline msghdr header_for_receiving(iovec& part, sockaddr_storage& sender) noexcept {
  msghdr made{};
  made.msg_name = &sender;
  made.msg_namelen = sizeof sender;
  made.msg_iov = &part;
  made.msg_iovlen = 1;
  return made;
}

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

inline const unsigned char* data_of(const cmsghdr& control) noexcept {
  return CMSG_DATA(const_cast<cmsghdr*>(&control));
}

// False if it is another message, or was cut short.
template <class Value>
bool read_control(const cmsghdr& control, int level, int type, Value& value) noexcept {
  if (control.cmsg_level != level || control.cmsg_type != type) return false;
  if (control.cmsg_len < CMSG_LEN(sizeof value)) return false;
  std::memcpy(&value, data_of(control), sizeof value);
  return true;
}

// musl's macro compares a signed number with an unsigned one.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
inline cmsghdr* next_control(msghdr& header, cmsghdr* control) noexcept {
  return CMSG_NXTHDR(&header, control);
}
#pragma GCC diagnostic pop

}  // namespace evloom::detail
