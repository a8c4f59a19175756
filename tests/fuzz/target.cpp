// The fuzz target. Its input is a program for one loop on a virtual clock: each step is a call of
// the API or a change in the world, and callbacks take further steps. After each step the loop is
// verified and compared with the model.
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

#include "model.hpp"

namespace evloom::fuzz {
namespace {

// Clear of the numbers that the loop opens, and on both sides of a word of select's sets.
constexpr int first_file_number = 60;
constexpr size_t file_count = 8;
// Every time is a multiple of this, so the model's arithmetic is exact.
constexpr double tick = 0.125;

#define FOR_TYPE(self, loop, verb)                                               \
  switch ((self).type) {                                                         \
    case EV_IO: ev_io_##verb(loop, &(self).watcher.io); break;                   \
    case EV_TIMER: ev_timer_##verb(loop, &(self).watcher.timer); break;          \
    case EV_PERIODIC: ev_periodic_##verb(loop, &(self).watcher.periodic); break; \
    case EV_SIGNAL: ev_signal_##verb(loop, &(self).watcher.signal); break;       \
    case EV_CHILD: ev_child_##verb(loop, &(self).watcher.child); break;          \
    case EV_STAT: ev_stat_##verb(loop, &(self).watcher.stat); break;             \
    case EV_IDLE: ev_idle_##verb(loop, &(self).watcher.idle); break;             \
    case EV_PREPARE: ev_prepare_##verb(loop, &(self).watcher.prepare); break;    \
    case EV_CHECK: ev_check_##verb(loop, &(self).watcher.check); break;          \
    case EV_EMBED: ev_embed_##verb(loop, &(self).watcher.embed); break;          \
    case EV_FORK: ev_fork_##verb(loop, &(self).watcher.fork); break;             \
    case EV_CLEANUP: ev_cleanup_##verb(loop, &(self).watcher.cleanup); break;    \
    default: ev_async_##verb(loop, &(self).watcher.async);                       \
  }

class session {
 public:
  explicit session(std::span<const uint8_t> input) : input_(input) { current = this; }

  void run() {
    ev_set_allocator(reallocate);
    evx_set_error_cb(on_error);
    create_loop();
    if (subjects_.size() > 100) start_crowd();
    while (!input_.empty() && has_time()) step();
    budget_ = -1;
    input_ = {};
    iterate();
    ev_loop_destroy(loop_);
    ev_loop_destroy(inner_);
    REQUIRE(live_blocks_ == 0);
    for (const file& each : files_) close(each.number);
    for (const int fd : duplicates_) close(fd);
  }

 private:
  static inline session* current = nullptr;

  bool has_time() const { return work_ < 20000 + 60 * subjects_.size(); }

  unsigned byte() {
    if (input_.empty()) return 0;
    const uint8_t first = input_.front();
    input_ = input_.subspan(1);
    return first;
  }

  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[byte() % values.size()];
  }

  double duration() {
    const unsigned value = byte();
    if (value < 240) return value % 24 * tick;
    return one_of<double>({-1, -INFINITY, INFINITY, NAN, 1 << 20});
  }

  subject& any_subject() {
    size_t index = byte();
    if (subjects_.size() > 256) index = index << 8 | byte();
    return subjects_[index % subjects_.size()];
  }

  file& any_file() { return files_[byte() % file_count]; }

  static void* reallocate(void* block, long size) {
    if (size == 0) {
      current->live_blocks_ -= block != nullptr;
      free(block);
      return nullptr;
    }
    if (current->budget_ == 0) {
      current->model_.starved = true;
      return nullptr;
    }
    current->budget_ -= current->budget_ > 0;
    current->live_blocks_ += block == nullptr;
    return realloc(block, size);
  }

  static void on_error(struct ev_loop*, void* watcher, int errnum, const char* text) {
    REQUIRE(errnum != 0 && *text != '\0' && strlen(text) < 256);
    if (watcher != nullptr) current->model_.failed(*static_cast<subject*>(watcher), errnum);
  }

  static void on_polled(struct ev_loop*) noexcept {
    // Without memory, a loop serves only the 64 earliest timers in an iteration.
    if (current->subjects_.size() > 64) current->budget_ = -1;
    current->model_.polled();
  }

  static void on_event(struct ev_loop*, ev_watcher* watcher, int revents) {
    session& self = *current;
    self.work_ += 2;
    self.model_.called(*reinterpret_cast<subject*>(watcher), revents, self.shuffled_);
    for (unsigned steps = self.one_of({0U, 0U, 0U, 1U, 2U}); steps > 0 && self.has_time(); --steps)
      self.step();
  }

  void create_loop() {
    const unsigned backend =
        one_of<unsigned>({EVBACKEND_EPOLL, EVBACKEND_EPOLL, EVBACKEND_POLL, EVBACKEND_SELECT});
    const auto flags = one_of<unsigned>({0, 0, EVFLAG_SIGNALFD, EVFLAG_NOTIMERFD});
    // Closing an inotify descriptor takes the kernel milliseconds.
    loop_ = ev_loop_new(backend | flags | EVFLAG_NOINOTIFY | EVFLAG_NOENV);
    inner_ = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV);
    REQUIRE(loop_ != nullptr && inner_ != nullptr);
    static const evx_clock clock = {sizeof clock, [](void*) { return current->model_.monotonic; },
                                    [](void*) { return current->model_.wall(); },
                                    [](void*, struct ev_loop*, ev_tstamp, int) { return 0.0; }};
    evx_set_clock(loop_, &clock, nullptr);
    ev_now_update(loop_);
    ev_set_loop_release_cb(loop_, nullptr, on_polled);

    const unsigned size = byte();
    // A population that reaches the timer tree's log is slow, so only long programs get it.
    subjects_.resize(input_.size() > 2048 ? 17000 : size < 160 ? 6 : size < 248 ? 24 : 100);
    model_.subjects = subjects_;
    for (subject& each : subjects_) ev_init(&each.watcher.w, on_event);
    for (size_t index = 0; index < file_count; ++index) {
      files_[index].number = first_file_number + static_cast<int>(index);
      open_file(files_[index]);
    }
  }

  static void open_file(file& target) {
    const int fd = eventfd(0, EFD_NONBLOCK);
    REQUIRE(dup2(fd, target.number) == target.number && close(fd) == 0);
    target.open = true;
    target.readable = false;
  }

  void start(subject& self) {
    model_.start(self);
    FOR_TYPE(self, loop_, start)
  }

  void stop(subject& self) {
    model_.stop(self);
    FOR_TYPE(self, loop_, stop)
  }

  void initialise(subject& self, int type) {
    stop(self);
    ev_any_watcher& watcher = self.watcher;
    memset(&watcher, 0x5a, sizeof watcher);
    ev_init(&watcher.w, on_event);
    ev_set_priority(&watcher.w, one_of({0, 0, 0, 1, 2, -1, -2, INT_MAX}));
    self.type = type;
    if (type == EV_IO) {
      self.target = &any_file();
      const int fd = byte() == 255 ? -1 : self.target->number;
      const int events =
          one_of<int>({EV_READ, EV_READ, EV_WRITE, EV_READ | EV_WRITE, 0, EV_READ, 4});
      ev_io_set(&watcher.io, fd, events);
    } else if (type == EV_TIMER) {
      self.deadline = duration();
      const double repeat = byte() % 2 ? duration() : 0;
      ev_timer_set(&watcher.timer, self.deadline, repeat);
    } else if (type == EV_PERIODIC) {
      const double interval = one_of<double>({0, 0, 4 * tick, 16 * tick, -1, NAN});
      const double offset = tick / 2 + (interval == 0 ? model_.wall() + duration() : 0);
      ev_periodic_set(&watcher.periodic, offset, interval, nullptr);
    } else if (type == EV_SIGNAL) {
      const int number = one_of({SIGUSR1, SIGUSR2, SIGUSR1, SIGUSR2, 0, SIGKILL, 1000});
      ev_signal_set(&watcher.signal, number);
    } else if (type == EV_CHILD) {
      // No process has a number this high.
      const int pid = 5000000 + static_cast<int>(byte());
      ev_child_set(&watcher.child, pid, 0);
    } else if (type == EV_STAT) {
      ev_stat_set(&watcher.stat, "/dev/null/missing", 1.);
    } else if (type == EV_EMBED) {
      struct ev_loop* other = byte() % 8 != 7 ? inner_ : nullptr;
      ev_embed_set(&watcher.embed, other);
    }
  }

  int any_type() {
    return one_of<int>({EV_IO, EV_IO, EV_IO, EV_TIMER, EV_TIMER, EV_TIMER, EV_PERIODIC, EV_SIGNAL,
                        EV_CHILD, EV_STAT, EV_IDLE, EV_PREPARE, EV_CHECK, EV_EMBED, EV_FORK,
                        EV_CLEANUP, EV_ASYNC, EV_ASYNC});
  }

  // Makes every watcher a timer, or all of one other type, to reach the deeper tables.
  void start_crowd() {
    const int type = subjects_.size() > 100 ? EV_TIMER : any_type();
    const unsigned stride = byte();
    const auto choices = input_;
    for (size_t index = 0; index < subjects_.size(); ++index) {
      input_ = choices.subspan(choices.empty() ? 0 : index * stride % choices.size());
      initialise(subjects_[index], type);
      start(subjects_[index]);
    }
    input_ = choices;
  }

  // Closes a number just before or after its watchers stop, perhaps while a duplicate lives on.
  void replace_file() {
    file& target = any_file();
    const unsigned how = byte();
    if (target.open && how & 1 && duplicates_.size() < 16)
      duplicates_.push_back(dup(target.number));
    if (how & 2) close(target.number);
    for (subject& each : subjects_) {
      if (each.type != EV_IO || each.target != &target) continue;
      stop(each);
      each.watcher.io.events |= EV__IOFDSET;
    }
    close(target.number);
    target.open = false;
    if (how & 12) open_file(target);
  }

  void change_readiness() {
    file& target = any_file();
    eventfd_t count = 0;
    if (!duplicates_.empty() && byte() % 4 == 0) eventfd_write(duplicates_.back(), 1);
    if (!target.open) return;
    target.readable ? eventfd_read(target.number, &count) : eventfd_write(target.number, 1);
    target.readable = !target.readable;
  }

  void change_watcher(subject& self) {
    if (self.type == EV_TIMER) {
      model_.again(self);
      ev_timer_again(loop_, &self.watcher.timer);
    } else if (self.type == EV_ASYNC) {
      model_.send(self);
      ev_async_send(loop_, &self.watcher.async);
    } else if (self.type == EV_IO) {
      stop(self);
      const int events = static_cast<int>(byte() % 4);
      ev_io_modify(&self.watcher.io, events);
      start(self);
    } else if (self.type == EV_SIGNAL) {
      const int number = one_of({SIGUSR1, SIGUSR2});
      model_.feed_signal(number);
      ev_feed_signal(number);
    }
  }

  void iterate() {
    if (ev_depth(loop_) >= 3) return;
    model_.begin_run();
    model_.end_run(ev_run(loop_, EVRUN_NOWAIT));
  }

  void pass_time() {
    const double seconds = byte() % 16 * tick;
    if (byte() % 8 != 7) {
      model_.monotonic += seconds;
      ev_now_update(loop_);
    } else {
      ev_suspend(loop_);
      model_.pause(seconds);
      ev_resume(loop_);
    }
  }

  void change_loop() {
    switch (byte() % 8) {
      case 0: ev_loop_fork(loop_); break;
      case 1: budget_ = byte() % 4; break;
      case 2: start_crowd(); break;
      case 3:
        shuffled_ = true;
        evx_shuffle(loop_, byte());
        break;
      case 4:
        model_.wall_offset += one_of({-64.0, 64.0});
        ev_now_update(loop_);
        break;
      default: budget_ = -1;
    }
  }

  void step() {
    work_ += subjects_.size();
    const unsigned kind = byte() % 16;
    subject& self = any_subject();
    switch (kind) {
      case 0:
      case 1:
      case 2: iterate(); break;
      case 3:
      case 4:
      case 5: initialise(self, any_type()), start(self); break;
      case 6: stop(self); break;
      case 7:
        if (!self.refused) start(self);
        break;
      case 8:
      case 9: change_watcher(self); break;
      case 10: change_readiness(); break;
      case 11: replace_file(); break;
      case 12: pass_time(); break;
      case 13:
        if (byte() % 2) {
          model_.feed(self, EV_CUSTOM);
          ev_feed_event(loop_, &self.watcher, EV_CUSTOM);
        } else {
          const file& target = any_file();
          model_.feed_file(target, 0xffff);
          ev_feed_fd_event(loop_, target.number, 0xffff);
        }
        break;
      case 14: model_.cleared(self, ev_clear_pending(loop_, &self.watcher)); break;
      default: change_loop();
    }
    ev_verify(loop_);
    model_.compare();
  }

  std::span<const uint8_t> input_;
  model model_;
  std::vector<subject> subjects_;
  std::array<file, file_count> files_;
  std::vector<int> duplicates_;
  struct ev_loop* loop_ = nullptr;
  struct ev_loop* inner_ = nullptr;
  // Allocations that will still be granted; -1 is all.
  long budget_ = -1;
  long live_blocks_ = 0;
  size_t work_ = 0;
  bool shuffled_ = false;
};

}  // namespace
}  // namespace evloom::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  evloom::fuzz::session({data, size}).run();
  return 0;
}
