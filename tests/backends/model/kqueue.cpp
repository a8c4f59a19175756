// A model of kqueue(2), after FreeBSD's manual. Where systems differ it takes the harder choice:
// - It refuses terminals and other devices, as macOS does (vn_kqfilter).
// - A named FIFO's filters count bytes and room, and never see its end (macOS, filt_vnode_common).
// - A pipe's write filter fires only once after the reader has closed (FreeBSD, pipeclose).
#include <poll.h>
#include <sys/event.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "kernel.hpp"

namespace evloom::model {
namespace {

using kernel_event = struct kevent;

class queue final : public kernel_object {
 public:
  ~queue() override { stop_timer(); }

  bool survives_fork() const override { return false; }
  mode_t file_type() const override { return S_IFIFO; }

  void descriptor_closed(int fd) override {
    if (fd == timer_) timer_ = -1;
    if (descriptors_.erase(fd)) watch(fd, 0);
  }

  // Returns 0 or the errno value of this one change.
  int apply(const kernel_event& change) {
    const unsigned action = change.flags & ~EV_RECEIPT;
    require(action == EV_ADD || action == EV_DELETE, "a change either adds or deletes");
    require(change.fflags == 0 && !change.udata, "only what the model implements is used");
    if (change.filter == EVFILT_TIMER) {
      require(change.ident == 0, "there is one timer");
      return action == EV_ADD ? start_timer(change.data) : stop_timer();
    }
    require(change.filter == EVFILT_READ || change.filter == EVFILT_WRITE, "the filter exists");
    const auto fd = static_cast<int>(change.ident);
    const unsigned direction = change.filter == EVFILT_READ ? EPOLLIN : EPOLLOUT;
    if (!is_open(fd)) return EBADF;
    return action == EV_ADD ? add(fd, direction) : remove(fd, direction);
  }

  // Each filter that holds is an event of its own.
  int scan(kernel_event* events, int room) {
    int count = 0;
    const auto report = [&](int fd, short filter, unsigned short flags) {
      if (count < room) events[count++] = {static_cast<uintptr_t>(fd), filter, flags, 0, 0, {}};
    };
    for (const epoll_event& found : ready(descriptors_.size() + 1)) {
      const int fd = found.data.fd;
      if (fd == timer_) {
        uint64_t ticks = 0;
        if (read(timer_, &ticks, sizeof ticks) > 0) report(0, EVFILT_TIMER, 0);
        continue;
      }
      const watched each = descriptors_.at(fd);
      const bool ended = (found.events & (EPOLLHUP | EPOLLERR)) && !each.is_named_fifo;
      const unsigned holds = each.filters & (ended ? ~0U : found.events);
      const unsigned short flags = ended ? EV_EOF : 0;
      if (holds & EPOLLIN) report(fd, EVFILT_READ, flags);
      if ((holds & EPOLLOUT) && ended && each.is_pipe && count < room) {
        report(fd, EVFILT_WRITE, EV_EOF | EV_ONESHOT);
        remove(fd, EPOLLOUT);
      } else if (holds & EPOLLOUT) {
        report(fd, EVFILT_WRITE, flags);
      }
      // epoll would go on reporting the end.
      if (each.is_named_fifo && each.is_muted != !holds) {
        descriptors_.at(fd).is_muted = !holds;
        watch(fd, holds ? each.filters : each.filters | EPOLLET);
      }
    }
    if (has_files_) {
      for (const auto& [fd, each] : descriptors_) {
        if (each.is_file && !is_at_end(fd)) report(fd, EVFILT_READ, 0);
      }
    }
    return count;
  }

 private:
  struct watched {
    unsigned filters = 0;
    bool is_file = false;
    bool is_pipe = false;
    bool is_named_fifo = false;
    bool is_muted = false;
  };

  static bool is_at_end(int fd) { return lseek(fd, 0, SEEK_CUR) == real_status(fd).st_size; }

  int add(int fd, unsigned direction) {
    const struct stat status = real_status(fd);
    const bool is_file = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    const bool is_pipe = S_ISFIFO(status.st_mode) && is_unnamed_pipe(fd);
    if (S_ISCHR(status.st_mode)) return EINVAL;
    if (direction == EPOLLOUT && (is_file || find_object(fd))) return EINVAL;
    if (direction == EPOLLOUT && is_pipe && (real_readiness(fd, POLLOUT) & POLLERR)) return EPIPE;
    const unsigned filters = direction | (descriptors_.contains(fd) ? descriptors_[fd].filters : 0);
    if (const int error = is_file ? 0 : watch(fd, filters)) return error;
    descriptors_[fd] = {filters, is_file, is_pipe, S_ISFIFO(status.st_mode) && !is_pipe};
    has_files_ |= is_file;
    return 0;
  }

  int remove(int fd, unsigned direction) {
    const auto found = descriptors_.find(fd);
    if (found == descriptors_.end() || !(found->second.filters & direction)) return ENOENT;
    const unsigned rest = found->second.filters &= ~direction;
    if (!rest) descriptors_.erase(found);
    return watch(fd, rest);
  }

  // These avoid libc, whose timerfd functions the behavioural suite replaces.
  int start_timer(int64_t milliseconds) {
    require(milliseconds > 0, "a timer has a period");
    stop_timer();
    timer_ = static_cast<int>(syscall(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (timer_ < 0) return ENOMEM;
    const timespec period{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
    const itimerspec setting{period, period};
    syscall(SYS_timerfd_settime, timer_, 0, &setting, nullptr);
    return watch(timer_, EPOLLIN);
  }

  int stop_timer() {
    if (timer_ < 0) return ENOENT;
    close_unseen(timer_);
    timer_ = -1;
    return 0;
  }

  std::map<int, watched> descriptors_;
  bool has_files_ = false;
  int timer_ = -1;
};

}  // namespace
}  // namespace evloom::model

using namespace evloom::model;

int kqueue() {
  const auto lock = lock_kernel();
  if (control.refuse_queues) return fail(EMFILE);
  control.poll_refuses_devices = true;
  return install(std::make_shared<queue>());
}

int kevent(int fd, const struct kevent* changes, int change_count, struct kevent* events, int room,
           const timespec* timeout) {
  auto lock = lock_kernel();
  ++control.kevent_calls;
  require(change_count >= 0 && room >= 0, "no list has a negative length");
  require_valid(timeout);
  const auto target = std::dynamic_pointer_cast<queue>(find_object(fd));
  if (!target) return fail(EBADF);

  int answers = 0;
  for (int index = 0; index < change_count; ++index) {
    struct kevent change = changes[index];
    const int error = target->apply(change);
    if (!error && !(change.flags & EV_RECEIPT)) continue;
    // Without room for the answer, the later changes are not made.
    if (answers == room) return error ? fail(error) : answers;
    change.flags = EV_ERROR;
    change.data = error;
    events[answers++] = change;
  }
  if (answers > 0 || room == 0) return answers;

  timespec remaining = timeout ? *timeout : timespec{};
  if (control.interrupt_next_kevent && (!timeout || remaining.tv_sec || remaining.tv_nsec)) {
    control.interrupt_next_kevent = false;
    return fail(EINTR);
  }
  for (;;) {
    if (target->handle < 0) return fail(EBADF);
    if (const int count = target->scan(events, room)) return count;
    const int result = target->sleep(lock, timeout ? &remaining : nullptr);
    if (result) return result == ETIME ? 0 : fail(result);
  }
}
