#include "backend/epoll.hpp"

#if EVLOOM_HAVE_EPOLL

#include <sys/timerfd.h>

namespace evloom::backend {
namespace {

static_assert(int{EPOLLIN} == POLLIN && int{EPOLLOUT} == POLLOUT && int{EPOLLHUP} == POLLHUP &&
              int{EPOLLERR} == POLLERR && int{EPOLLPRI} == POLLPRI);

// Marks a probe that could not be made. No probe asks for this bit.
constexpr short no_answer = POLLRDBAND;

// The bits of descriptor::state.
enum : uint8_t {
  // What the kernel was last told.
  registered = EV_READ | EV_WRITE | EVX_URGENT,
  // The number may have come to mean another file since then.
  unverified = 0x04,
  // epoll refuses the file, as it does regular ones, so it is probed in every iteration.
  unpollable = 0x10,
  // A probe found it ready, and it has not changed since.
  carried = 0x20,
  // That probe was charged to the account for writing.
  probed_for_write = 0x40,
  // Last time the file was the same, so EPOLL_CTL_MOD is the better first guess.
  same_file_last_time = 0x80,
};

// An event's data is a generation and a descriptor number, or one of these.
constexpr uint64_t wake_token = ~uint64_t{0};
constexpr uint64_t alarm_token = wake_token - 1;

constexpr uint64_t token_for(int fd, uint16_t generation) {
  return uint64_t{generation} << 32 | static_cast<uint32_t>(fd);
}

bool needs_nothing(const descriptor& entry) {
  return !entry.wanted || (entry.state & (registered | unverified)) == entry.wanted;
}

}  // namespace

bool epoll_poller::probe_account::spend() {
  if (credit <= 0) return ++refusals % refusals_per_trial == 0;
  --credit;
  return true;
}

void epoll_poller::probe_account::earn() {
  if (credit < most_credit) credit += credit_for_a_saved_call;
}

int epoll_poller::reopen() {
  alarm_.close();
  ghost_filter_.close();
  probes_.clear();
  wake_fd_ = -1;
  carried_ = ghost_debt_ = 0;
  only_ghosts_fire_ = alarm_refused_ = wants_flush = wants_reopen = false;
  // Opening first gives the new set a new number, which tells an outer loop to register it again.
  const int error = epoll_.adopt(epoll_create1(EPOLL_CLOEXEC));
  if (!error || !epoll_.is_open()) return error;
  epoll_.close();
  return epoll_.adopt(epoll_create1(EPOLL_CLOEXEC));
}

void epoll_poller::destroy() { sys::destroy(this); }

bool epoll_poller::is_intact() {
  return epoll_.is_still_ours() && !alarm_.is_lost() && !ghost_filter_.is_lost();
}

int epoll_poller::control(int operation, int fd, uint32_t events, uint64_t data) {
  epoll_event event{};
  event.events = events;
  event.data.u64 = data;
  return epoll_ctl(epoll_.get(), operation, fd, &event) == 0 ? 0 : errno;
}

// A number that the program watched and closed may have gone to the loop since.
bool epoll_poller::is_own(int fd) const {
  return fd == epoll_.get() || fd == alarm_.get() || fd == ghost_filter_.get() || fd == wake_fd_;
}

// Registers the descriptor's interest, or finds that it can only be probed.
int epoll_poller::enrol(int fd) {
  descriptor& entry = host_.descriptors[fd];
  if (is_own(fd)) [[unlikely]] {
    wants_reopen = wants_reopen || !is_intact();
    return wants_reopen ? 0 : EBADF;
  }
  const bool verified = !(entry.state & unverified);
  bool modify = (entry.state & registered) && (verified || (entry.state & same_file_last_time));
  const uint32_t events = to_poll_events(entry.wanted);
  const uint64_t token = token_for(fd, ++entry.generation);
  int error = control(modify ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, events, token);
  if (error == (modify ? ENOENT : EEXIST)) {
    modify = !modify;
    error = control(modify ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, events, token);
  }
  entry.state = 0;
  if (!error) {
    entry.state |= entry.wanted | (modify ? same_file_last_time : 0);
  } else if (epoll_.is_lost()) {
    // The fault is not this descriptor's: the program has closed the set.
    wants_reopen = true;
    return 0;
  } else if (error == EPERM) {
    entry.state |= unpollable;
  }
  return error;
}

epoll_poller::probe_account& epoll_poller::account_for(const descriptor& entry) {
  return accounts_[(entry.state & probed_for_write) != 0];
}

bool epoll_poller::add_probe(int fd) {
  if (!probes_.reserve_more(2)) return false;
  probes_.push_reserved({fd, to_poll_events(host_.descriptors[fd].wanted), 0});
  wants_flush = true;
  return true;
}

int epoll_poller::change(int fd, bool fresh) {
  descriptor& entry = host_.descriptors[fd];
  if ((entry.state & (carried | unpollable)) == carried) account_for(entry).earn();
  entry.state &= ~(carried | probed_for_write | unpollable);
  entry.state |= fresh ? unverified : 0;
  if (needs_nothing(entry)) return 0;

  const int known = entry.state & unverified ? 0 : entry.state & registered;
  // Interest that must be narrowed would fire, so there is no call to save. One of our own
  // descriptors may be ready, and would pass for the program's file.
  if (!unattended && !(known & ~entry.wanted) && !is_own(fd)) {
    if (entry.wanted & ~known & EV_WRITE) entry.state |= probed_for_write;
    if (account_for(entry).spend() && add_probe(fd)) return 0;
  }
  const int error = enrol(fd);
  if (error == EPERM) return add_probe(fd) ? 0 : ENOMEM;
  return error;
}

// Interest that has outlived its probe is here to stay.
bool epoll_poller::flush() {
  uint32_t kept = 0;
  for (uint32_t index = 0; index < probes_.size(); ++index) {
    const int fd = probes_[index].fd;
    descriptor& entry = host_.descriptors[fd];
    if (index < carried_ && !(entry.state & carried)) continue;
    entry.state &= ~carried;
    if ((index < carried_ || unattended) && !(entry.state & unpollable)) {
      const int error = enrol(fd);
      if (error && error != EPERM) host_.broken(fd, error);
      if (error != EPERM) continue;
    }
    probes_[kept++] = probes_[index];
  }
  probes_.set_size(kept);
  // An unattended poller may be flushed again, with more changes, before it waits.
  carried_ = unattended ? kept : 0;
  for (uint32_t index = 0; index < carried_; ++index) {
    host_.descriptors[probes_[index].fd].state |= carried;
  }
  wants_flush = kept != 0;
  return wants_flush;
}

int epoll_poller::block(double timeout) {
  // This is reached only without an alarm. epoll_wait counts in milliseconds.
  constexpr double nearly_a_millisecond = 0.95e-3;
  if (timeout > 0 && timeout < nearly_a_millisecond) {
    pollfd set{epoll_.get(), POLLIN, 0};
    const int result = wait_result(poll_for(&set, 1, timeout));
    if (result == ETIMEDOUT || result == EINTR) return result;
    if (result == 0) timeout = 0;
  }
  return fetch(sys::to_milliseconds(timeout));
}

int epoll_poller::wait_with_probes() {
  pollfd* set = probes_.end();
  *set = {epoll_.get(), POLLIN, 0};
  if (poll(probes_.begin(), probes_.size() + 1, 0) < 0) {
    // The probes count as misses, except where there is nothing to register.
    for (pollfd& probe : probes_) probe.revents = no_answer;
    set->revents = POLLIN;
  }
  found_ = 0;
  const int result = set->revents ? fetch(0) : 0;
  // A lasting failure shows again in the next plain wait.
  if (result == EBADF || result == EINVAL) wants_reopen = true;
  return 0;
}

// Ghosts keep the set readable, but only real activity makes an edge.
int epoll_poller::wait_past_ghosts(double timeout) {
  only_ghosts_fire_ = false;
  if (timeout == 0) return fetch(0);
  if (!ghost_filter_.is_open()) {
    epoll_event edges{};
    edges.events = EPOLLIN | EPOLLET;
    if (ghost_filter_.adopt(epoll_create1(EPOLL_CLOEXEC)) != 0 ||
        epoll_ctl(ghost_filter_.get(), EPOLL_CTL_ADD, epoll_.get(), &edges) != 0) {
      wants_reopen = true;
      return fetch(0);
    }
  }
  epoll_event edge{};
  const int result =
      wait_result(epoll_wait(ghost_filter_.get(), &edge, 1, sys::to_milliseconds(timeout)));
  if (result == ETIMEDOUT || result == EINTR) return result;
  if (result != 0) wants_reopen = true;
  return fetch(0);
}

// Deals with an event that nobody is to receive.
void epoll_poller::discard(int fd, uint16_t generation) {
  if (static_cast<uint32_t>(fd) < host_.descriptors.size()) {
    descriptor& entry = host_.descriptors[fd];
    if (entry.generation == generation && (entry.state & registered)) {
      // The number is being probed, which tells the truth about whatever file it now means.
      if (entry.wanted) return;
      entry.state &= ~registered;
      ++entry.generation;
      if (!is_own(fd) && control(EPOLL_CTL_DEL, fd, 0, 0) == 0) return;
    }
  }
  if (++ghost_debt_ > watched) wants_reopen = true;
}

// Returns true if the alarm rang.
bool epoll_poller::deliver_events() {
  bool alarm_rang = false;
  const uint32_t debt = ghost_debt_;
  const descriptor* table = host_.descriptors.begin();
  const uint32_t table_size = host_.descriptors.size();
  for (int index = 0; index < found_; ++index) {
    const uint64_t token = events_[index].data.u64;
    if (token >= alarm_token) {
      alarm_rang |= token == alarm_token;
      continue;
    }
    const auto fd = static_cast<uint32_t>(token);
    const auto generation = static_cast<uint16_t>(token >> 32);
    if (fd < table_size && table[fd].generation == generation && table[fd].wanted &&
        !(table[fd].state & unverified)) [[likely]] {
      host_.ready(static_cast<int>(fd), from_poll_events(events_[index].events));
    } else {
      discard(static_cast<int>(fd), generation);
    }
  }
  // With only ghosts in the set, whatever becomes ready from now on makes an edge.
  only_ghosts_fire_ = found_ > 0 && ghost_debt_ - debt == static_cast<uint32_t>(found_) && !exposed;
  return alarm_rang;
}

// Registers the misses, and carries the hits into the next iteration.
void epoll_poller::settle_probes() {
  uint32_t kept = 0;
  for (const pollfd& probe : probes_) {
    descriptor& entry = host_.descriptors[probe.fd];
    const bool unanswered = probe.revents & no_answer;
    const int events = from_poll_events(probe.revents);
    int error = probe.revents & POLLNVAL ? EBADF : 0;
    if (!error &&
        !(events & (entry.state & probed_for_write ? int{EV_WRITE} : int{entry.wanted}))) {
      error = enrol(probe.fd);
      if (!error) continue;
      // Files that epoll cannot watch are always ready. If this one is not, the refusal is real.
      if (error == EPERM && unanswered) {
        host_.ready(probe.fd, EV_READ | EV_WRITE);
        error = 0;
      }
    }
    if (error) {
      host_.broken(probe.fd, error);
      continue;
    }
    entry.state |= carried;
    probes_[kept++] = probe;
  }
  probes_.set_size(kept);
  carried_ = kept;
  wants_flush = kept != 0;
}

bool epoll_poller::collect() {
  // A probe answers for all of its descriptor's watchers, so it comes first and sets their order.
  for (const pollfd& probe : probes_) {
    if (const int events = from_poll_events(probe.revents)) host_.ready(probe.fd, events);
  }
  bool alarm_rang = deliver_events();
  // epoll hands out ready descriptors in rotation, so even a buffer that cannot grow sees them all.
  for (size_t seen = 0;
       found_ == capacity_ && seen <= host_.descriptors.size() + ghost_debt_ / 2;) {
    if (larger_buffer_.reserve(size_t{4} * capacity_)) {
      events_ = larger_buffer_.begin();
      capacity_ = static_cast<int>(larger_buffer_.capacity());
    } else {
      seen += found_;
    }
    fetch(0);
    alarm_rang |= deliver_events();
  }
  if (!probes_.empty()) settle_probes();
  return alarm_rang;
}

int epoll_poller::watch_edges(int fd, uint64_t token) {
  return control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, token);
}

bool epoll_poller::watch_wake_fd(int fd) {
  const int error = watch_edges(fd, wake_token);
  wake_fd_ = error == 0 || error == EEXIST ? fd : -1;
  return wake_fd_ >= 0;
}

// A timerfd is exact, whereas every poll timeout is stretched by the thread's timer slack.
bool epoll_poller::set_alarm(double delay) {
  if (alarm_refused_) return false;
  itimerspec setting{};
  if (delay >= 0) setting.it_value = sys::to_timespec(delay + 1e-9);
  const bool usable =
      alarm_.is_open() || (alarm_.adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) == 0 &&
                           watch_edges(alarm_.get(), alarm_token) == 0);
  if (usable && timerfd_settime(alarm_.get(), 0, &setting, nullptr) == 0) return true;
  alarm_refused_ = errno == EPERM || errno == ENOSYS || errno == EACCES;
  alarm_.close();
  return false;
}

poller* create_epoll(poller_host& host) { return sys::create<epoll_poller>(host); }

}  // namespace evloom::backend

#endif
