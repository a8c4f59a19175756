// Operations that wait for one libev watcher: descriptors, signals and paths.
#include <evx.h>

#include "evloom/lowlevel/operation.hpp"
#include "runtime/ready_queue.hpp"
#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

template <class Native, auto Start, auto Stop>
class watcher_wait final : public lowlevel::operation<result<void>> {
 public:
  // `subject` and `path` must outlive the operation.
  watcher_wait(Native& watcher, const char* subject, int number, const char* path = nullptr)
      : watcher_(watcher), subject_(subject), path_(path), number_(number) {}

 private:
  void start() noexcept override {
    watcher_.data = this;
    watcher_.cb = [](struct ev_loop* native, Native* fired, int events) {
      auto& self = owner_of<watcher_wait>(fired);
      const int error = (events & EV_ERROR) != 0 ? evx_last_errno(native) : 0;
      Stop(native, fired);
      loop_parts::of(self).ready->take_turn([&] { self.finish(system_error_code(error)); });
    };
    Start(loop_parts::of(*this).native, &watcher_);
  }

  void cancel() noexcept override {
    struct ev_loop* const native = loop_parts::of(*this).native;
    // A signal that has been caught is this operation's result, and would otherwise be lost.
    const int events = ev_clear_pending(native, &watcher_);
    Stop(native, &watcher_);
    if (events != 0 && (events & EV_ERROR) == 0) return finish({});
    finish_cancelled();
  }

  std::string describe() const override {
    return subject_ + (path_ != nullptr ? path_ : std::to_string(number_));
  }

  void add_facts(operation_facts& facts) const noexcept override {
    if constexpr (std::is_same_v<Native, ev_io>) {
      facts.watcher_type = EV_IO;
      facts.descriptor = number_;
      facts.events = watcher_.events & (EV_READ | EV_WRITE);
    } else {
      facts.watcher_type = std::is_same_v<Native, ev_signal> ? EV_SIGNAL : EV_STAT;
    }
  }

  Native& watcher_;
  const char* subject_;
  const char* path_;
  int number_;
};

using io_wait = watcher_wait<ev_io, ev_io_start, ev_io_stop>;
using signal_wait = watcher_wait<ev_signal, ev_signal_start, ev_signal_stop>;
using stat_wait = watcher_wait<ev_stat, ev_stat_start, ev_stat_stop>;

}  // namespace

task<result<void>> posix_world::wait_for_descriptor(int number, int events) {
  if (number < 0) co_return std::errc::bad_file_descriptor;
  ev_io watcher{};
  ev_io_set(&watcher, number, events);
  const char* const subject = events == EV_READ ? "readable descriptor " : "writable descriptor ";
  co_return co_await io_wait(watcher, subject, number);
}

task<result<void>> posix_world::wait_for_signal(int number) {
  ev_signal watcher{};
  ev_signal_set(&watcher, number);
  co_return co_await signal_wait(watcher, "signal ", number);
}

task<result<void>> posix_world::wait_for_change(const std::string& path) {
  ev_stat watcher{};
  ev_stat_set(&watcher, path.c_str(), 0.);
  co_return co_await stat_wait(watcher, "change of ", 0, path.c_str());
}

}  // namespace evloom::detail
