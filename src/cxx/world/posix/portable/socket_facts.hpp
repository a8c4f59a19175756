// Two questions that no two systems ask alike.
#pragma once

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#if defined(__APPLE__) || defined(__FreeBSD__)
#include <sys/ucred.h>
#endif

#include "world/posix/posix_world.hpp"

namespace evloom::detail {

template <class Value>
result<Value> ask_socket(int socket, int level, int name) noexcept {
  Value value{};
  socklen_t size = sizeof value;
  if (::getsockopt(socket, level, name, &value, &size) != 0) return system_error_code();
  return value;
}

inline result<unix_domain::credentials> credentials_of_peer(int socket) noexcept {
#if defined(__APPLE__)
  const result<xucred> who = ask_socket<xucred>(socket, SOL_LOCAL, LOCAL_PEERCRED);
  if (!who) return who.error();
  const pid_t process = ask_socket<pid_t>(socket, SOL_LOCAL, LOCAL_PEERPID).value_or(0);
  return unix_domain::credentials{process, who->cr_uid, who->cr_groups[0]};
#elif defined(__FreeBSD__)
  const result<xucred> who = ask_socket<xucred>(socket, SOL_LOCAL, LOCAL_PEERCRED);
  if (!who) return who.error();
  return unix_domain::credentials{who->cr_pid, who->cr_uid, who->cr_groups[0]};
#elif defined(__NetBSD__)
  const result<unpcbid> who = ask_socket<unpcbid>(socket, SOL_LOCAL, LOCAL_PEEREID);
  if (!who) return who.error();
  return unix_domain::credentials{who->unp_pid, who->unp_euid, who->unp_egid};
#else
  return ask_socket<unix_domain::credentials>(socket, SOL_SOCKET, SO_PEERCRED);
#endif
}

inline outcome bytes_in_send_queue(int socket) noexcept {
#if defined(__APPLE__)
  const result<int> bytes = ask_socket<int>(socket, SOL_SOCKET, SO_NWRITE);
  return bytes ? *bytes : -bytes.error().value();
#else
#ifdef FIONWRITE
  constexpr unsigned long question = FIONWRITE;
#else
  constexpr unsigned long question = TIOCOUTQ;
#endif
  int bytes = 0;
  return ::ioctl(socket, question, &bytes) == 0 ? bytes : -errno;
#endif
}

}  // namespace evloom::detail
