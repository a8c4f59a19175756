// A model of illumos's event ports, after port_create(3C), port_associate(3C) and port_get(3C).
//
// The real kernel queues an event at the moment that a descriptor becomes ready, and delivers it
// even if that has passed. The model does the same for whatever is ready during any call on a port.
//
// From port_associate_fd come three things that the manuals leave out:
// - The first association finds the port by the number that it was created with.
// - An event that the association itself queues wakes nobody who polls the port (port_send_event).
// - A descriptor keeps its slot after its event, until it is dissociated or closed.
#include <poll.h>
#include <port.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <map>
#include <set>

#include "kernel.hpp"

namespace evloom::model {
namespace {

class port final : public kernel_object {
 public:
  ~port() override { stop_ringing(); }

  bool survives_fork() const override { return true; }
  mode_t file_type() const override { return 0; }
  bool has_silent_events() const override { return !queue_.empty(); }

  void descriptor_closed(int fd) override {
    if (fd == bell_) bell_ = -1;
    dissociate(fd);
  }

  // This event does wake those who poll the port. Returns 0 or an errno value.
  int send() {
    if (is_full()) return EAGAIN;
    if (bell_ < 0) {
      bell_ = static_cast<int>(syscall(SYS_eventfd2, 1, EFD_CLOEXEC));
      if (bell_ < 0) return ENOMEM;
      watch(bell_, EPOLLIN);
    }
    ++user_events_;
    return 0;
  }

  // Returns false if there was no association whose event had yet to be retrieved.
  bool dissociate(int fd) {
    slots_.erase(fd);
    return deactivate(fd);
  }

  int associate(int fd, int events, void* user) {
    if (!is_open(fd)) return EBADFD;
    if (!has_associated_ && !dynamic_cast<port*>(find_object(first_number).get()))
      return is_open(first_number) ? EBADFD : EBADF;
    has_associated_ = true;
    deactivate(fd);
    if (!slots_.contains(fd) && is_full()) return EAGAIN;
    const auto object = find_object(fd);
    const int ready_now = object && object->has_silent_events() && (events & POLLIN)
                              ? POLLIN
                              : real_readiness(fd, events);
    if (ready_now & POLLNVAL) return EBADFD;
    const int error = ready_now ? 0 : watch(fd, events);
    if (error) return error;
    slots_.insert(fd);
    associations_[fd] = {0, user};
    if (ready_now) enqueue(fd, ready_now);
    // Looking at every association in every call would take quadratic time.
    if (associations_.size() <= few) notice_events();
    return 0;
  }

  size_t notice_events() {
    for (const epoll_event& found : ready(associations_.size() + 1)) {
      if (found.data.fd != bell_) enqueue(found.data.fd, static_cast<int>(found.events));
    }
    return queue_.size() + user_events_;
  }

  // Retrieving an event ends its association.
  unsigned retrieve(port_event_t* events, unsigned room) {
    unsigned count = 0;
    for (; count < room && !queue_.empty(); ++count) {
      const int fd = queue_.front();
      const association& fired = associations_.at(fd);
      events[count] = {fired.events, PORT_SOURCE_FD, 0, static_cast<uintptr_t>(fd), fired.user};
      deactivate(fd);
    }
    for (; count < room && user_events_ > 0; --user_events_)
      events[count++] = {0, PORT_SOURCE_USER, 0, 0, nullptr};
    if (user_events_ == 0) stop_ringing();
    return count;
  }

  // What a call that has events fails with. It is 0 at first.
  int next_partial_error(bool has_timeout) {
    if (control.port_getn_error >= 0) return control.port_getn_error;
    ++turn_;
    return turn_ % 3 == 0 ? EINTR : turn_ % 3 == 2 && has_timeout ? ETIME : 0;
  }

  int first_number = -1;

 private:
  static constexpr size_t few = 32;

  struct association {
    // Not 0 once the event is queued.
    int events = 0;
    void* user = nullptr;
  };

  bool is_full() const { return slots_.size() + user_events_ >= control.port_limit; }

  void stop_ringing() {
    if (bell_ < 0) return;
    if (!inherited) watch(bell_, 0);
    close_unseen(bell_);
    bell_ = -1;
  }

  void enqueue(int fd, int events) {
    association& target = associations_.at(fd);
    if (target.events) return;
    target.events = events;
    queue_.push_back(fd);
  }

  bool deactivate(int fd) {
    const auto ended = associations_.extract(fd);
    if (!ended) return false;
    if (ended.mapped().events) queue_.erase(std::find(queue_.begin(), queue_.end(), fd));
    watch(fd, 0);
    return true;
  }

  std::map<int, association> associations_;
  std::set<int> slots_;
  size_t user_events_ = 0;
  // An eventfd that keeps the port readable while there are such events.
  int bell_ = -1;
  bool has_associated_ = false;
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
  control.poll_refuses_devices = false;
  const auto created = std::make_shared<port>();
  return created->first_number = install(created);
}

int port_associate(int fd, int source, uintptr_t object, int events, void* user) {
  const auto lock = lock_kernel();
  ++control.port_associate_calls;
  require(source == PORT_SOURCE_FD, "the source is a descriptor");
  require(events && !(events & ~(POLLIN | POLLOUT | POLLPRI)),
          "the events are among POLLIN, POLLOUT and POLLPRI");
  const auto target = find_port(fd);
  if (!target) return -1;
  const int error = target->associate(static_cast<int>(object), events, user);
  return error ? fail(error) : 0;
}

int port_dissociate(int fd, int source, uintptr_t object) {
  const auto lock = lock_kernel();
  require(source == PORT_SOURCE_FD, "the source is a descriptor");
  const auto target = find_port(fd);
  if (!target) return -1;
  if (!is_open(static_cast<int>(object))) return fail(EBADFD);
  return target->dissociate(static_cast<int>(object)) ? 0 : fail(ENOENT);
}

int port_send(int fd, int /*events*/, void* /*user*/) {
  const auto lock = lock_kernel();
  const auto target = find_port(fd);
  if (!target) return -1;
  const int error = target->send();
  return error ? fail(error) : 0;
}

int port_getn(int fd, port_event_t events[], unsigned room, unsigned* count, timespec* timeout) {
  auto lock = lock_kernel();
  require(events && count && *count <= room, "the list has room for the events asked for");
  require(room == 0 || *count == 1, "a wait ends with the first event");
  require_valid(timeout);
  const auto target = find_port(fd);
  if (!target) return -1;
  if (room == 0) {
    *count = static_cast<unsigned>(target->notice_events());
    return 0;
  }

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
