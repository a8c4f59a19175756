// The event-port backend, for illumos and Solaris.
//
// An association ends with its first event, so each descriptor that fired is associated again
// before the next wait, if it is still wanted then. Nothing is dissociated until the port is full:
// closing does that, and otherwise it costs one needless event.
#include "backend/poller.hpp"

#if EVLOOM_HAVE_PORT

#include <fcntl.h>
#include <port.h>
#include <unistd.h>

#include "backend/poll_events.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::backend {
namespace {

// The bits of descriptor::state.
enum : uint8_t {
  // What the port is waiting for, unless the number was closed since.
  associated = EV_READ | EV_WRITE | EVX_URGENT,
  // fired_ has room for it.
  counted = 0x04,
  // It counts against process.max-port-events. On illumos that outlasts its event
  // (port_associate_fd allocates with PORT_ALLOC_CACHED).
  holds_slot = 0x10,
};

class port_poller final : public poller {
 public:
  using poller::poller;

  // A child shares the port with its parent, but closing it ends only the child's associations.
  int reopen() override {
    fired_.clear();
    counted_ = 0;
    is_full_ = wants_flush = wants_reopen = false;
    // Opening first gives the new port a new number, which tells an outer loop to register it.
    const int error = open_port();
    if (!error || !port_.is_open()) return error;
    port_.close();
    return open_port();
  }

  void destroy() override { sys::destroy(this); }

  int change(int fd, bool fresh) override {
    descriptor& entry = host_.descriptors[fd];
    if (fresh) entry.state &= ~associated;
    if (!entry.wanted || (entry.state & associated) == entry.wanted) return 0;
    // The program's descriptor was closed, and the port has taken its number.
    if (fd == port_.get() && is_intact()) return EBADF;
    if (!(entry.state & counted)) {
      if (!fired_.reserve(counted_ + 1)) return ENOMEM;
      ++counted_;
      entry.state |= counted;
    }
    const int error = associate(fd);
    // A change that is still to come may free a slot.
    is_full_ |= error == EAGAIN;
    wants_flush |= is_full_ || exposed;
    return error == EAGAIN ? 0 : error;
  }

  bool flush() override {
    if (is_full_) reclaim_slots();
    for (const pollfd& each : fired_) renew(each.fd);
    fired_.clear();
    // On illumos, an event that port_associate itself queues wakes nobody who polls the port, but
    // one from any other source does (port_send_event). A full port has no slot for that.
    wants_flush = exposed && has_events() && port_send(port_.get(), 0, nullptr) != 0;
    return wants_flush;
  }

  int wait(double timeout) override {
    timespec limit = sys::to_timespec(timeout);
    // ETIME and EINTR can both come with events. After EINTR the count may be left as it was, so
    // only a source that was filled in proves that there is one.
    events_[0].portev_source = 0;
    found_ = 1;
    const int result =
        port_getn(port_.get(), events_, batch_size, &found_, timeout < 0 ? nullptr : &limit);
    const int error = result == 0 ? 0 : errno;
    if (events_[0].portev_source == 0) found_ = 0;
    if (found_ > 0) return 0;
    if (error == EBADFD) return EBADF;
    return error == 0 || error == ETIME ? ETIMEDOUT : error;
  }

  bool collect() override {
    note_events();
    while (found_ == batch_size && wait(0) == 0) note_events();
    // An event tells what was true when it was queued, and a callback may have read the data since.
    const bool confirmed = !fired_.empty() && poll(fired_.begin(), fired_.size(), 0) >= 0;
    for (const pollfd& each : fired_) {
      const int events = from_poll_events(confirmed ? each.revents : each.events);
      if (events) host_.ready(each.fd, events);
    }
    wants_flush = !fired_.empty();
    return false;
  }

  int fd() override { return port_.get(); }
  bool is_intact() override { return port_.is_still_ours(); }

 private:
  static constexpr unsigned batch_size = 128;

  int open_port() {
    // illumos finds a port by its first number at the first association (port_associate_fd), so it
    // must not be moved. Ports that get a standard stream's number only keep that occupied.
    int placeholders[STDERR_FILENO + 1];
    int count = 0;
    int opened = port_create();
    for (; opened >= 0 && opened <= STDERR_FILENO && count <= STDERR_FILENO; opened = port_create())
      placeholders[count++] = opened;
    if (opened >= 0) fcntl(opened, F_SETFD, FD_CLOEXEC);
    const int error = port_.adopt(opened);
    while (count > 0) close(placeholders[--count]);
    return error;
  }

  // With no room for events, port_getn counts them.
  bool has_events() {
    timespec no_wait{};
    unsigned count = 0;
    return port_getn(port_.get(), events_, 0, &count, &no_wait) == 0 && count > 0;
  }

  void renew(int fd) {
    const descriptor& entry = host_.descriptors[fd];
    if (!entry.wanted || (entry.state & associated) || !(entry.state & counted)) return;
    if (const int error = associate(fd)) host_.broken(fd, error);
  }

  // Frees the slots of unwatched descriptors, and gives those that found none their last chance.
  void reclaim_slots() {
    is_full_ = false;
    for (uint32_t fd = 0; fd < host_.descriptors.size(); ++fd) {
      descriptor& entry = host_.descriptors[fd];
      if (entry.wanted || !(entry.state & holds_slot)) continue;
      port_dissociate(port_.get(), PORT_SOURCE_FD, fd);
      entry.state &= counted;
    }
    // This covers all that fired.
    fired_.clear();
    for (uint32_t fd = 0; fd < host_.descriptors.size(); ++fd) renew(static_cast<int>(fd));
  }

  int associate(int fd) {
    descriptor& entry = host_.descriptors[fd];
    entry.state &= ~associated;
    if (port_associate(port_.get(), PORT_SOURCE_FD, fd, to_poll_events(entry.wanted), nullptr) ==
        0) {
      entry.state |= entry.wanted | holds_slot;
      return 0;
    }
    // EBADFD is said both of a closed descriptor and of a port that is none.
    const int error = errno == EBADFD ? EBADF : errno;
    if (!port_.is_open() || port_.is_still_ours()) return error;
    wants_reopen = true;
    return 0;
  }

  void note_events() {
    for (unsigned index = 0; index < found_; ++index) {
      if (events_[index].portev_source != PORT_SOURCE_FD) continue;
      const auto fd = static_cast<int>(events_[index].portev_object);
      descriptor& entry = host_.descriptors[fd];
      entry.state &= ~associated;
      if (entry.wanted) fired_.push_reserved({fd, to_poll_events(entry.wanted), 0});
    }
  }

  sys::owned_fd port_;
  // The wanted descriptors whose association the last wait ended. None is in it twice.
  sys::array<pollfd> fired_;
  uint32_t counted_ = 0;
  bool is_full_ = false;
  unsigned found_ = 0;
  port_event_t events_[batch_size];
};

}  // namespace

poller* create_port(poller_host& host) { return sys::create<port_poller>(host); }

}  // namespace evloom::backend

#endif
