// What each kind of system does in its own way. The build takes these, and the members of
// posix_world that posix_world.hpp lists under both folders, from `linux` or from `portable`.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include "world/posix/private_fd.hpp"
#include "world/posix/unblocked.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

// ---- descriptors.cpp

// Gives EOPNOTSUPP, ENOSYS or EPERM if the descriptor cannot be told not to wait.
outcome transfer_with_nowait(int number, direction way, std::span<const iovec> parts) noexcept;
// The same pipe or terminal with an O_NONBLOCK of its own, if the system allows.
private_fd open_twin(const descriptor_state& state, int flags) noexcept;

// ---- files.cpp

// These two give EAGAIN unless the kernel's caches have the answer.
outcome read_cached(int file, mutable_buffer buffer, off_t offset) noexcept;
// `flags` must not create a file.
outcome open_cached(const std::string& path, int flags) noexcept;

// Gives EXDEV for a path that leaves the directory, and EAGAIN if the kernel leaves it to us.
outcome open_confined_by_kernel(int directory, const std::string& path, int flags,
                                disk access) noexcept;
// True unless it is known to hold no lock and no lease.
bool may_hold_lock(int file) noexcept;

// ---- sockets.cpp

// Whether the kernel will cut one buffer into datagrams for this socket.
bool can_segment(int number, medium kind) noexcept;
// As connect.
int begin_connecting(const descriptor_state& socket, const address& where) noexcept;
// For a connection that has just been made, so that peer_address can answer after a reset.
void remember_peer(descriptor_state& connection) noexcept;
// As sendmsg, without waiting.
outcome send_one(const descriptor_state& socket, const msghdr& header) noexcept;

// ---- process.cpp

// Null if it is not set, or if the program has more privileges than its user.
const char* trusted_variable(const char* name) noexcept;
// Any new descriptor, to see whether one can be had.
int open_spare() noexcept;
// If there is none, errno may say why.
std::optional<std::uint16_t> find_service(const std::string& name) noexcept;

}  // namespace evloom::detail
