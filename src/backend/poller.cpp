#include "backend/poller.hpp"

namespace evloom::backend {
namespace {

struct choice {
  unsigned backend;
  bool by_default;
  poller* (*create)(poller_host&);
};

constexpr choice choices[] = {
#if EVLOOM_HAVE_IO_URING
    // Some sandboxes kill a process that so much as tries it.
    {EVBACKEND_IOURING, false, create_io_uring},
#endif
#if EVLOOM_HAVE_PORT
    {EVBACKEND_PORT, true, create_port},
#endif
#if EVLOOM_HAVE_KQUEUE
    // Beside epoll it is an emulation.
    {EVBACKEND_KQUEUE, !EVLOOM_HAVE_EPOLL, create_kqueue},
#endif
#if EVLOOM_HAVE_EPOLL
    {EVBACKEND_EPOLL, true, create_epoll},
#endif
    // macOS's poll says POLLNVAL of whatever kqueue refuses, such as /dev/tty (poll_nocancel).
    {EVBACKEND_POLL, !EVLOOM_HAVE_DARWIN_QUIRKS, create_poll},
    {EVBACKEND_SELECT, true, create_select},
};

}  // namespace

unsigned supported() {
  unsigned backends = 0;
  for (const choice& each : choices) backends |= each.backend;
  return backends;
}

unsigned recommended() {
  unsigned backends = 0;
  for (const choice& each : choices) backends |= each.by_default ? each.backend : 0;
  return backends;
}

unsigned stand_in_for(unsigned backend) {
  if (backend == EVBACKEND_SELECT) return EVBACKEND_POLL;
  return backend != EVBACKEND_POLL && (recommended() & EVBACKEND_POLL) ? EVBACKEND_POLL
                                                                       : EVBACKEND_SELECT;
}

poller* open(unsigned backend, poller_host& host, int& error) {
  error = ENOSYS;
  for (const choice& each : choices) {
    if (each.backend != backend) continue;
    poller* created = each.create(host);
    error = created ? created->reopen() : ENOMEM;
    if (!error) return created;
    if (created) created->destroy();
  }
  return nullptr;
}

}  // namespace evloom::backend
