// A model of illumos's event ports, after port_create(3C), port_associate(3C) and port_get(3C).
//
// The real kernel queues an event at the moment that a descriptor becomes ready, and delivers it
// even if that has passed. The model does the same for whatever is ready during any call on a port.
#include <poll.h>
#include <port.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <map>

#include "kernel.hpp"

namespace evloom::model {
namespace {

class port final : public kernel_object {
 public:
  bool survives_fork() const override { return true; }

  void descriptor_closed(int fd) override { dissociate(fd); }

  int associate(int fd, int events, void* user) {
    if (!is_open(fd)) return EBADFD;
    dissociate(fd);
    if (associations_.size() >= control.port_limit) return EAGAIN;
    const int error = watch(fd, events);
    if (error && error != EPERM) return error;
    associations_[fd] = {0, user};
    // What epoll refuses is always ready.
    if (error) enqueue(fd, events);
    // Looking at every association in every call would take quadratic time.
    if (associations_.size() <= few) notice_events();
    return 0;
  }

  size_t notice_events() {
    for (const epoll_event& found : ready(associations_.size())) {
      enqueue(found.data.fd, static_cast<int>(found.events));
    }
    return queue_.size();
  }

  // Retrieving an event ends its association.
  unsigned retrieve(port_event_t* events, unsigned room) {
    unsigned count = 0;
    for (; count < room && !queue_.empty(); ++count) {
      const int fd = queue_.front();
      const association& fired = associations_.at(fd);
      events[count] = {fired.events, PORT_SOURCE_FD, 0, static_cast<uintptr_t>(fd), fired.user};
      dissociate(fd);
    }
    return count;
  }

  // What a call that has events fails with. It is 0 at first.
  int next_partial_error(bool has_timeout) {
    if (control.port_getn_error >= 0) return control.port_getn_error;
    ++turn_;
    return turn_ % 3 == 0 ? EINTR : turn_ % 3 == 2 && has_timeout ? ETIME : 0;
  }

 private:
  static constexpr size_t few = 32;

  struct association {
    // Not 0 once the event is queued.
    int events = 0;
    void* user = nullptr;
  };

  void enqueue(int fd, int events) {
    association& target = associations_.at(fd);
    if (target.events) return;
    target.events = events;
    queue_.push_back(fd);
  }

  void dissociate(int fd) {
    const auto ended = associations_.extract(fd);
    if (!ended) return;
    if (ended.mapped().events) queue_.erase(std::find(queue_.begin(), queue_.end(), fd));
    watch(fd, 0);
  }

  std::map<int, association> associations_;
  std::deque<int> queue_;
  unsigned turn_ = 0;
};

// Sets errno if there is none.
std::shared_ptr<port> find_port(int fd) {
  auto found = std::dynamic_pointer_cast<port>(find_object(fd));
  if (!found) fail(is_open(fd) ? EBADFD : EBADF);
  require(!found || !found->inherited, "a child leaves the port that it shares to its parent");
  return found;
}

}  // namespace
}  // namespace evloom::model

using namespace evloom::model;

int port_create() {
  const auto lock = lock_kernel();
  return install(std::make_shared<port>());
}

int port_associate(int fd, int source, uintptr_t object, int events, void* user) {
  const auto lock = lock_kernel();
  ++control.port_associate_calls;
  require(source == PORT_SOURCE_FD, "the source is a descriptor");
  require(events && !(events & ~(POLLIN | POLLOUT)), "the events are POLLIN, POLLOUT or both");
  const auto target = find_port(fd);
  if (!target) return -1;
  const int error = target->associate(static_cast<int>(object), events, user);
  return error ? fail(error) : 0;
}

int port_getn(int fd, port_event_t events[], unsigned room, unsigned* count, timespec* timeout) {
  auto lock = lock_kernel();
  require(events && count && *count <= room, "the list has room for the events asked for");
  require(*count == 1, "a wait ends with the first event");
  require_valid(timeout);
  const auto target = find_port(fd);
  if (!target) return -1;

  timespec remaining = timeout ? *timeout : timespec{};
  while (target->notice_events() == 0) {
    const int result = target->sleep(lock, timeout ? &remaining : nullptr);
    if (target->handle < 0) return fail(EBADFD);
    // After a bare EINTR, illumos's libc leaves the count as the caller set it.
    if (result == ETIME) *count = 0;
    if (result) return fail(result);
  }
  *count = target->retrieve(events, room);
  const int error = target->next_partial_error(timeout != nullptr);
  return error ? fail(error) : 0;
}
