// The kqueue backend, for macOS and the BSDs.
//
// Changes travel with the next wait, so an iteration is one system call. A descriptor that loses
// all interest keeps its filters until one fires, because it is usually closed first, which removes
// them for free. What kqueue refuses or gets wrong goes to select, which then also does the
// waiting.
#include "backend/poller.hpp"

#if EVLOOM_HAVE_KQUEUE

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <algorithm>

// From here on EV_ERROR is kqueue's flag, a macro that hides the enumerator in ev.h.
#include <sys/event.h>

#include "backend/poll_events.hpp"
#include "sys/owned_fd.hpp"
#include "sys/process.hpp"

namespace evloom::backend {
namespace {

// The bits of descriptor::state.
enum : uint8_t {
  // The filters that the kernel is known to have. Any other is deleted when it fires.
  registered = EV_READ | EV_WRITE,
  // select watches it.
  diverted = 0x04,
  // The kind of file is known.
  examined = 0x08,
  // events_ has room for both of its filters.
  counted = 0x10,
};
// Above those, while events are being delivered, are the directions that have fired.
constexpr int fired_shift = 5;

// How often an outer loop, which sees only the queue, is woken to look at diverted descriptors.
constexpr int tick_milliseconds = 10;

// libkqueue's descriptor never becomes readable. It also keeps the filters of a closed number, and
// refuses to add one that it has.
constexpr bool emulated = EVLOOM_HAVE_LIBKQUEUE;

using kernel_event = struct kevent;

kernel_event filter_change(int fd, int direction, unsigned flags) {
  kernel_event change{};
  change.ident = static_cast<uintptr_t>(fd);
  change.filter = direction == EV_READ ? EVFILT_READ : EVFILT_WRITE;
  change.flags = flags;
  return change;
}

// A select poller for a few descriptors and the queue, with a table of its own.
class diversion final : private poller_host {
 public:
  explicit diversion(poller_host& loop) : loop_(loop) {}
  diversion(const diversion&) = delete;
  diversion& operator=(const diversion&) = delete;
  ~diversion() { reset(-1); }

  bool empty() const { return count_ == 0; }

  void reset(int queue) {
    if (select_) select_->destroy();
    select_ = nullptr;
    descriptors.clear();
    count_ = 0;
    queue_ = queue;
  }

  int watch(int fd, int wanted) {
    has_results_ = false;
    if (!select_) select_ = create_select(*this);
    if (!select_) return ENOMEM;
    if (wanted && empty()) {
      if (const int error = set_interest(queue_, EV_READ)) return error;
    }
    const bool watched = static_cast<uint32_t>(fd) < descriptors.size() && descriptors[fd].wanted;
    const int error = set_interest(fd, wanted);
    if (!error) count_ += (wanted != 0) - watched;
    return error;
  }

  int wait(double timeout) {
    const int result = select_->wait(timeout);
    has_results_ = result == 0;
    return result;
  }

  void collect() {
    if (has_results_ && select_) select_->collect();
    has_results_ = false;
  }

 private:
  int set_interest(int fd, int wanted) {
    if (!descriptors.extend(size_t{1} + fd)) return ENOMEM;
    const int before = descriptors[fd].wanted;
    descriptors[fd].wanted = wanted;
    const int error = select_->change(fd, true);
    if (error) descriptors[fd].wanted = before;
    return error;
  }

  void ready(int fd, int events) override {
    if (fd != queue_) loop_.ready(fd, events);
  }

  void broken(int fd, int errnum) override {
    if (fd != queue_) loop_.broken(fd, errnum);
  }

  poller_host& loop_;
  poller* select_ = nullptr;
  int queue_ = -1;
  int count_ = 0;
  bool has_results_ = false;
};

class kqueue_poller final : public poller {
 public:
  explicit kqueue_poller(poller_host& host) : poller(host), diversion_(host) {}

  int reopen() override {
    forget_inherited_queue();
    changes_.clear();
    counted_ = 0;
    ticking_ = wants_flush = wants_reopen = false;
    // Opening first gives the new queue a new number, which tells an outer loop to register it.
    int error = open_queue();
    if (error && queue_.is_open()) {
      queue_.close();
      error = open_queue();
    }
    diversion_.reset(queue_.get());
    return error;
  }

  void destroy() override {
    forget_inherited_queue();
    sys::destroy(this);
  }

  int change(int fd, bool fresh) override {
    if (!queue_.is_open()) return EBADF;
    descriptor& entry = host_.descriptors[fd];
    if ((entry.state & diverted) && (fresh || !entry.wanted)) {
      diversion_.watch(fd, 0);
      entry.state &= ~diverted;
    }
    if (emulated && fresh && (entry.state & counted)) {
      apply_now(filter_change(fd, EV_READ, EV_DELETE));
      apply_now(filter_change(fd, EV_WRITE, EV_DELETE));
    }
    if (fresh) entry.state &= ~(registered | examined);
    if (!entry.wanted) return 0;
    // The program's descriptor was closed, and the queue has taken its number.
    if (fd == queue_.get() && is_intact()) return EBADF;
    wants_flush = true;
    if (entry.state & diverted) return diversion_.watch(fd, entry.wanted);
    // No filter for urgent data is common to the systems.
    if (entry.wanted & EVX_URGENT) return divert(fd);
    return (entry.state & examined) || suits_kqueue(fd) ? adjust_filters(fd) : divert(fd);
  }

  bool flush() override {
    // Alone, the changes can go with the wait.
    if (exposed || !diversion_.empty()) apply_changes();
    if (exposed || ticking_) set_ticking(exposed && !diversion_.empty());
    wants_flush = !changes_.empty() || !diversion_.empty();
    return exposed && !diversion_.empty() && diversion_.wait(0) == 0;
  }

  int wait(double timeout) override {
    if (diversion_.empty()) return fetch(timeout);
    if (emulated && (timeout < 0 || timeout > 1e-3)) timeout = 1e-3;
    int result = diversion_.wait(timeout);
    if (result != 0 && !(emulated && result == ETIMEDOUT)) return result;
    result = fetch(0);
    return result == ETIMEDOUT || result == EINTR ? 0 : result;
  }

  bool collect() override {
    // A call that reports refused changes reports nothing else, and others may have been ready.
    // So may a descriptor that has just been diverted.
    if (deliver()) {
      if (wait(0) != 0) return false;
      deliver();
    }
    diversion_.collect();
    return false;
  }

  int fd() override { return emulated ? -1 : queue_.get(); }
  bool is_intact() override { return queue_.is_still_ours(); }

 private:
  int open_queue() {
    if (!make_room(0)) return ENOMEM;
    const int opened = kqueue();
    if (opened >= 0) fcntl(opened, F_SETFD, FD_CLOEXEC);
    return queue_.adopt(opened);
  }

  // A child does not inherit the queue, so the number may already mean another one.
  void forget_inherited_queue() {
    if (!opened_in_.is_current()) queue_.forget();
    opened_in_.renew();
  }

  // One call then has room for an answer to every change, or for every filter and the tick.
  // A descriptor that is already counted can be changed without more memory.
  bool make_room(uint32_t descriptor_count) {
    const size_t most = std::max(size_t{2} * descriptor_count, size_t{2} + changes_.size());
    return changes_.reserve(most) && events_.reserve(most + 1);
  }

  // The read filter of a file stays silent at its end, where poll and select call it ready.
  // So does that of a named FIFO on macOS, where it only counts bytes (filt_vnode_common). Unlike a
  // pipe there (pipe_stat), it has a device.
  static bool suits_kqueue(int fd) {
    struct stat status {};
    if (fstat(fd, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return false;
    return !(EVLOOM_HAVE_DARWIN_QUIRKS && S_ISFIFO(status.st_mode) && status.st_dev != 0);
  }

  int adjust_filters(int fd) {
    descriptor& entry = host_.descriptors[fd];
    const uint32_t descriptor_count = counted_ + !(entry.state & counted);
    if (!make_room(descriptor_count)) return ENOMEM;
    for (int direction = EV_READ; direction <= EV_WRITE; ++direction) {
      if (!((entry.wanted ^ entry.state) & direction)) continue;
      changes_.push_reserved(
          filter_change(fd, direction, entry.wanted & direction ? EV_ADD : EV_DELETE));
    }
    counted_ = descriptor_count;
    entry.state = entry.wanted | examined | counted;
    return 0;
  }

  // The systems refuse terminals, devices and pipes without a reader, each with its own errno
  // value. select takes any descriptor that is open, and says so if it is not.
  int divert(int fd) {
    descriptor& entry = host_.descriptors[fd];
    const int error = diversion_.watch(fd, entry.wanted);
    if (!error) entry.state = (entry.state & counted) | diverted;
    wants_flush = true;
    return error;
  }

  int fetch(double timeout) {
    const timespec limit = sys::to_timespec(timeout);
    const int count =
        kevent(queue_.get(), changes_.begin(), static_cast<int>(changes_.size()), events_.begin(),
               static_cast<int>(events_.capacity()), timeout < 0 ? nullptr : &limit);
    const int result = wait_result(count);
    // After EINTR all the changes have been applied. After another failure nobody knows which.
    if (count < 0 && result != EINTR && !changes_.empty()) wants_reopen = true;
    changes_.clear();
    events_.set_size(count < 0 ? 0 : count);
    return result;
  }

  // With a receipt for every change, the call collects no events.
  void apply_changes() {
    if (changes_.empty()) return;
    for (kernel_event& change : changes_) change.flags |= EV_RECEIPT;
    fetch(0);
    deliver();
  }

  void set_ticking(bool ticking) {
    if (ticking == ticking_) return;
    kernel_event tick{};
    tick.filter = EVFILT_TIMER;
    tick.flags = ticking ? EV_ADD : EV_DELETE;
    tick.data = tick_milliseconds;
    if (apply_now(tick) || !ticking) ticking_ = ticking;
  }

  bool apply_now(const kernel_event& change) {
    const timespec no_wait{};
    return kevent(queue_.get(), &change, 1, nullptr, 0, &no_wait) == 0;
  }

  // Returns true if there were answers to changes, or a filter has ended.
  bool deliver() {
    bool answers = false;
    for (const kernel_event& event : events_) {
      if (event.filter == EVFILT_TIMER) continue;
      const auto fd = static_cast<int>(event.ident);
      const int direction = event.filter == EVFILT_READ ? EV_READ : EV_WRITE;
      descriptor& entry = host_.descriptors[fd];
      const bool wanted = (entry.wanted & direction) && !(entry.state & diverted);
      // The kernel sets EV_ONESHOT on a filter that it is about to drop, and would refuse to add
      // again: FreeBSD when a pipe's reader closes (pipeclose), macOS when a terminal is revoked.
      if (event.flags & (EV_ERROR | EV_ONESHOT)) {
        answers = true;
        if ((event.flags & EV_ERROR) && event.data == 0) continue;
        entry.state &= ~direction;
        if (const int error = wanted ? divert(fd) : 0) host_.broken(fd, error);
      } else if (wanted) {
        entry.state |= direction << fired_shift;
      } else {
        entry.state &= ~direction;
        apply_now(filter_change(fd, direction, EV_DELETE));
      }
    }
    // Both directions go to the loop together, so that watchers run in the order of their starts.
    for (const kernel_event& event : events_) {
      if (event.filter == EVFILT_TIMER) continue;
      const auto fd = static_cast<int>(event.ident);
      const int fired = host_.descriptors[fd].state >> fired_shift;
      host_.descriptors[fd].state &= (1 << fired_shift) - 1;
      if (fired) host_.ready(fd, fired);
    }
    events_.clear();
    return answers;
  }

  sys::owned_fd queue_;
  sys::process_stamp opened_in_;
  uint32_t counted_ = 0;
  bool ticking_ = false;
  sys::array<kernel_event> changes_;
  sys::array<kernel_event> events_;
  diversion diversion_;
};

}  // namespace

poller* create_kqueue(poller_host& host) { return sys::create<kqueue_poller>(host); }

}  // namespace evloom::backend

#endif
