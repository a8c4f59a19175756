#include "inspect/describe.hpp"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdio>
#include <cstring>

#include "inspect/library.hpp"

namespace evloom::inspect {
namespace {

void append(watcher_record& record, const char* text) {
  constexpr std::size_t capacity = sizeof record.target;
  const std::size_t used = std::strlen(record.target);
  const std::size_t length = std::snprintf(record.target + used, capacity - used, "%s", text);
  if (used + length >= capacity) std::memcpy(record.target + capacity - 4, "...", 4);
}

// Zeroed, and longer than any address, so a Unix socket's path is always terminated.
union socket_address {
  sockaddr_storage storage{};
  sockaddr any;
  sockaddr_un local;
};

void append_address(watcher_record& record, const socket_address& address, socklen_t size) {
  if (address.any.sa_family == AF_UNIX) {
    if (size <= offsetof(sockaddr_un, sun_path)) return append(record, "(unnamed)");
    const bool abstract = address.local.sun_path[0] == '\0';
    if (abstract) append(record, "@");
    return append(record, address.local.sun_path + (abstract ? 1 : 0));
  }
  char host[80];
  char port[8];
  if (getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return;
  const bool bracketed = address.any.sa_family == AF_INET6;
  if (bracketed) append(record, "[");
  append(record, host);
  append(record, bracketed ? "]:" : ":");
  append(record, port);
}

int socket_option(int fd, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

bool describe_socket(int fd, watcher_record& record) {
  socket_address own;
  socklen_t size = sizeof own;
  if (getsockname(fd, &own.any, &size) != 0) return false;
  const int family = own.any.sa_family;
  if (family != AF_UNIX && family != AF_INET && family != AF_INET6) return false;

  const int protocol = socket_option(fd, SO_PROTOCOL);
  append(record, family == AF_UNIX         ? "unix "
                 : protocol == IPPROTO_TCP ? "tcp "
                 : protocol == IPPROTO_UDP ? "udp "
                                           : "ip ");
  append_address(record, own, size);

  socket_address peer;
  size = sizeof peer;
  if (getpeername(fd, &peer.any, &size) == 0) {
    append(record, " -> ");
    append_address(record, peer, size);
  } else if (socket_option(fd, SO_ACCEPTCONN) != 0) {
    append(record, " listening");
  }
  return true;
}

}  // namespace

void describe_descriptor(int fd, watcher_record& record) {
  if (describe_socket(fd, record)) return;
  char link[40];
  char target[sizeof record.target + 1] = {};
  std::snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
  if (readlink(link, target, sizeof target - 1) > 0) append(record, target);
}

void describe(const evx_watcher_info& info, watcher_record& record) {
  record.address = reinterpret_cast<std::uintptr_t>(info.watcher);
  record.callback = reinterpret_cast<std::uintptr_t>(info.callback);
  record.type = info.type;
  record.priority = static_cast<const ev_watcher*>(info.watcher)->priority;
  record.number = 0;
  record.events = 0;
  record.remaining = 0;
  record.repeat = 0;
  record.target[0] = '\0';
  switch (info.type) {
    case EV_IO:
      record.number = static_cast<const ev_io*>(info.watcher)->fd;
      record.events = static_cast<const ev_io*>(info.watcher)->events & (EV_READ | EV_WRITE);
      break;
    case EV_TIMER: record.repeat = static_cast<const ev_timer*>(info.watcher)->repeat; break;
    case EV_PERIODIC:
      // The interval is ignored, and may hold anything, where a function does the planning.
      if (const auto* periodic = static_cast<const ev_periodic*>(info.watcher);
          !periodic->reschedule_cb)
        record.repeat = periodic->interval;
      break;
    case EV_SIGNAL: record.number = static_cast<const ev_signal*>(info.watcher)->signum; break;
    case EV_CHILD: record.number = static_cast<const ev_child*>(info.watcher)->pid; break;
    case EV_STAT: append(record, static_cast<const ev_stat*>(info.watcher)->path); break;
    default: break;
  }
}

void describe_fully(struct ev_loop* loop, const evx_watcher_info& info, watcher_record& record) {
  describe(info, record);
  if (info.type == EV_IO) describe_descriptor(record.number, record);
  if (info.type == EV_TIMER)
    record.remaining = libev.timer_remaining(loop, static_cast<ev_timer*>(info.watcher));
  if (info.type == EV_PERIODIC)
    record.remaining = static_cast<const ev_periodic*>(info.watcher)->at - libev.now(loop);
}

}  // namespace evloom::inspect
