#include "world/posix/edges.hpp"

#ifdef __linux__
#include <poll.h>
#include <sys/epoll.h>
#endif

#include "world/posix/unblocked.hpp"

namespace evloom::detail {

// It is Linux's kernel that needs this, so the portable variant has it there too.
#ifdef __linux__

// A socket polls as failed for as long as its error queue holds anything, and that queue is the
// program's to read. A datagram socket that was shut down polls as readable for ever. From then on
// only changes wake the loop.
int avoid_spinning(posix_extras& extras) noexcept {
  const int number = extras.owner.number;
  const int shut_down = extras.owner.kind == medium::datagram ? POLLRDHUP : 0;
  if (extras.edges != nullptr || events_on(number, shut_down) == 0) return 0;
  std::unique_ptr<private_fd> edges(new (std::nothrow) private_fd(::epoll_create1(EPOLL_CLOEXEC)));
  if (edges == nullptr) return ENOMEM;
  epoll_event any{EPOLLIN | EPOLLOUT | EPOLLET, {}};
  if (!edges->is_open() || ::epoll_ctl(edges->number(), EPOLL_CTL_ADD, number, &any) != 0) {
    return errno;
  }
  extras.edges = std::move(edges);
  return 0;
}

void take_edge(const private_fd& edges) noexcept {
  epoll_event taken{};
  ::epoll_wait(edges.number(), &taken, 1, 0);
}

#else

// There are no error queues: a call takes the error that made its socket ready.
int avoid_spinning(posix_extras&) noexcept { return 0; }

void take_edge(const private_fd&) noexcept {}

#endif

}  // namespace evloom::detail
