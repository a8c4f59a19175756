// The poll(2) backend.
#include "backend/poll_events.hpp"

namespace evloom::backend {
namespace {

class poll_poller final : public poller {
 public:
  using poller::poller;

  int reopen() override {
    entries_.clear();
    positions_.clear();
    return 0;
  }

  void destroy() override { sys::destroy(this); }

  int change(int fd, bool /*fresh*/) override {
    const int wanted = host_.descriptors[fd].wanted;
    const uint32_t position = static_cast<uint32_t>(fd) < positions_.size() ? positions_[fd] : 0;
    if (position && wanted) {
      entries_[position - 1].events = to_poll_events(wanted);
    } else if (position) {
      entries_[position - 1] = entries_.back();
      positions_[entries_.pop().fd] = position;
      positions_[fd] = 0;
    } else if (wanted) {
      if (!positions_.extend(fd + 1) || !entries_.push({fd, to_poll_events(wanted), 0})) {
        return ENOMEM;
      }
      positions_[fd] = entries_.size();
    }
    return 0;
  }

  int wait(double timeout) override {
    found_ = poll_for(entries_.begin(), entries_.size(), timeout);
    if (found_ < 0 && errno == EINVAL) found_ = poll_singly(timeout);
    return wait_result(found_);
  }

  bool collect() override {
    for (const pollfd* entry = entries_.begin(); found_ > 0 && entry != entries_.end(); ++entry) {
      if (!entry->revents) continue;
      --found_;
      if (entry->revents & POLLNVAL) {
        host_.broken(entry->fd, EBADF);
      } else {
        host_.ready(entry->fd, from_poll_events(entry->revents));
      }
    }
    return false;
  }

 private:
  // poll refuses more entries than RLIMIT_NOFILE. Watchers on closed numbers can cause that, and so
  // can a lowered limit.
  int poll_singly(double timeout) {
    constexpr double pause = 0.01;
    int found = 0;
    for (pollfd& entry : entries_) {
      const int count = poll(&entry, 1, 0);
      if (count < 0) return count;
      found += count;
    }
    if (found == 0) sys::sleep_for(timeout < 0 || timeout > pause ? pause : timeout);
    return found;
  }

  sys::array<pollfd> entries_;
  // By descriptor: its index in entries_ plus 1, or 0.
  sys::array<uint32_t> positions_;
  int found_ = 0;
};

}  // namespace

int poll_for(pollfd* entries, unsigned count, double timeout) {
  if (timeout > 0) {
    const timespec limit = sys::to_timespec(timeout);
#if EVLOOM_HAVE_LINUX_CALLS
    const int found = ppoll(entries, count, &limit, nullptr);
    if (found >= 0 || errno == EINTR) return found;
#else
    // Without ppoll, less than a millisecond is slept between two looks.
    if (timeout < 1e-3) {
      if (const int found = poll(entries, count, 0)) return found;
      if (nanosleep(&limit, nullptr) != 0) return -1;
      timeout = 0;
    }
#endif
  }
  return poll(entries, count, sys::to_milliseconds(timeout));
}

poller* create_poll(poller_host& host) { return sys::create<poll_poller>(host); }

}  // namespace evloom::backend
