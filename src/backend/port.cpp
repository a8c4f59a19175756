// The event-port backend, for illumos and Solaris.
//
// An association ends with its first event, so each descriptor that fired is associated again
// before the next wait, if it is still wanted then. Nothing is ever dissociated: closing does that,
// and otherwise it costs one needless event.
#include "backend/poller.hpp"

#if EVLOOM_HAVE_PORT

#include <fcntl.h>
#include <port.h>

#include "backend/poll_events.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::backend {
namespace {

// The bits of descriptor::state.
enum : uint8_t {
  // What the port is waiting for, unless the number was closed since.
  associated = EV_READ | EV_WRITE,
  // fired_ has room for it.
  counted = 0x04,
};

class port_poller final : public poller {
 public:
  using poller::poller;

  // A child shares the port with its parent, but closing it ends only the child's associations.
  int reopen() override {
    fired_.clear();
    counted_ = 0;
    wants_flush = wants_reopen = false;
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
    return associate(fd);
  }

  bool flush() override {
    for (const pollfd& each : fired_) {
      const descriptor& entry = host_.descriptors[each.fd];
      if (!entry.wanted || (entry.state & associated)) continue;
      if (const int error = associate(each.fd)) host_.broken(each.fd, error);
    }
    fired_.clear();
    wants_flush = false;
    return false;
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
    const int opened = port_create();
    if (opened >= 0) fcntl(opened, F_SETFD, FD_CLOEXEC);
    return port_.adopt(opened);
  }

  int associate(int fd) {
    descriptor& entry = host_.descriptors[fd];
    entry.state &= ~associated;
    if (port_associate(port_.get(), PORT_SOURCE_FD, fd, to_poll_events(entry.wanted), nullptr) ==
        0) {
      entry.state |= entry.wanted;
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
  unsigned found_ = 0;
  port_event_t events_[batch_size];
};

}  // namespace

poller* create_port(poller_host& host) { return sys::create<port_poller>(host); }

}  // namespace evloom::backend

#endif
