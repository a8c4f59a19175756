// Makes the system call, and waits in the loop if it would block. Files go to the pool.
#include <evx.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <span>

#include "engine.hpp"
#include "evloom/buffer.hpp"
#include "scheduler.hpp"
#include "thread_pool.hpp"

namespace evloom::detail {
namespace {

constexpr std::uint8_t reads_to_delay_after_a_miss = 8;

long outcome_of(ssize_t count) noexcept { return count < 0 ? -errno : count; }

// A pipe has no MSG_NOSIGNAL, so the signal is held back and then taken.
long write_to_pipe(int number, std::span<const iovec> parts) noexcept {
  sigset_t only_sigpipe;
  sigset_t earlier;
  sigemptyset(&only_sigpipe);
  sigaddset(&only_sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &only_sigpipe, &earlier);
  const long outcome = outcome_of(::writev(number, parts.data(), static_cast<int>(parts.size())));
  // A reader that leaves during a write raises the signal and leaves a short count.
  std::size_t offered = 0;
  for (const iovec& part : parts) offered += part.iov_len;
  if (outcome == -EPIPE || (outcome >= 0 && static_cast<std::size_t>(outcome) < offered)) {
    const timespec no_wait{};
    sigtimedwait(&only_sigpipe, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
  return outcome;
}

long write_parts(const io_request& request) noexcept {
  const descriptor_state& state = *request.target;
  const const_buffer single(request.data, request.size);
  const auto buffers = request.kind == io_kind::write_gathered
                           ? std::span(static_cast<const const_buffer*>(request.data), request.size)
                           : std::span(&single, 1);
  // A pipe that polls as writable takes PIPE_BUF bytes without blocking.
  std::size_t room = state.kind == medium::blocking_pipe ? PIPE_BUF : SSIZE_MAX;
  std::size_t skipped = request.moved;
  std::array<iovec, 256> parts;
  std::size_t count = 0;
  for (const const_buffer& buffer : buffers) {
    const std::size_t length = std::min(buffer.size() - skipped, room);
    parts[count++] = {const_cast<std::byte*>(buffer.data()) + std::exchange(skipped, 0), length};
    room -= length;
    if (room == 0 || count == parts.size()) break;
  }
  if (state.kind == medium::file) {
    return outcome_of(::writev(state.number(), parts.data(), static_cast<int>(count)));
  }
  if (state.kind != medium::socket) return write_to_pipe(state.number(), {parts.data(), count});
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = count;
  return outcome_of(::sendmsg(state.number(), &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

long call_once(const io_request& request) noexcept {
  const int number = request.target->number();
  const bool socket = request.target->kind == medium::socket;
  switch (request.kind) {
    case io_kind::read_some:
      // recv and send skip the file layer's checks.
      return outcome_of(socket ? ::recv(number, request.data, request.size, MSG_DONTWAIT)
                               : ::read(number, request.data, request.size));
    case io_kind::write_some:
    case io_kind::write_all:
      if (!socket) return write_parts(request);
      return outcome_of(::send(number, static_cast<std::byte*>(request.data) + request.moved,
                               request.size - request.moved, MSG_DONTWAIT | MSG_NOSIGNAL));
    case io_kind::write_gathered: return write_parts(request);
    case io_kind::sync: return outcome_of(::fsync(number));
    default: return 0;
  }
}

// True if the request needs nothing more. A short write means that the next one would block.
bool attempt(io_request& request) noexcept {
  const long outcome = call_once(request);
  if (outcome == -EAGAIN || outcome == -EINTR) return false;
  std::uint8_t& delay = request.target->reads_to_delay;
  // A short read has emptied the kernel's buffer.
  if (request.kind == io_kind::read_some && delay == 0 && outcome > 0) {
    delay = static_cast<std::size_t>(outcome) < request.size;
  }
  return account(request, outcome);
}

bool waits_for_watcher(const io_request* head) noexcept {
  return head != nullptr && head->place == io_place::watcher;
}

void on_ready(struct ev_loop* loop, ev_io* watcher, int events) noexcept;

void update_watcher(descriptor_state& state, struct ev_loop* loop) noexcept {
  const int wanted = (waits_for_watcher(state.first[descriptor_state::reading]) ? EV_READ : 0) |
                     (waits_for_watcher(state.first[descriptor_state::writing]) ? EV_WRITE : 0);
  ev_io& watcher = state.watcher;
  if (watcher.active != 0 && (watcher.events & (EV_READ | EV_WRITE)) == wanted) return;
  if (watcher.active != 0 || watcher.pending != 0) ev_io_stop(loop, &watcher);
  if (wanted == 0) return;
  watcher.cb = on_ready;
  ev_io_modify(&watcher, wanted);
  ev_io_start(loop, &watcher);
}

void on_ready(struct ev_loop* loop, ev_io* watcher, int events) noexcept {
  static_assert(offsetof(descriptor_state, watcher) == 0);
  auto& state = *reinterpret_cast<descriptor_state*>(watcher);
  static_cast<scheduler*>(watcher->data)->take_turn([&] {
    const int error = (events & EV_ERROR) != 0 ? evx_last_errno(loop) : 0;
    for (const auto& [line, event] : {std::pair{descriptor_state::reading, EV_READ},
                                      std::pair{descriptor_state::writing, EV_WRITE}}) {
      io_request* const head = state.first[line];
      if ((events & event) == 0 || !waits_for_watcher(head)) continue;
      if (error != 0 ? account(*head, -error) : attempt(*head)) conclude(*head, true);
    }
    // Before any task runs, since one may hand the descriptor to another thread.
    update_watcher(state, loop);
  });
}

bool should_try_first(io_request& request) noexcept {
  descriptor_state& state = *request.target;
  if (state.kind == medium::blocking_pipe || request.kind >= io_kind::until_readable) return false;
  if (request.kind != io_kind::read_some) return true;
  if (state.reads_always_wait) return false;
  if (state.reads_to_delay == 0) return true;
  --state.reads_to_delay;
  return false;
}

// What is in the page cache can be read without the trip to another thread.
bool read_cached(io_request& request) noexcept {
  const iovec whole{request.data, request.size};
  const ssize_t count = ::preadv2(request.target->number(), &whole, 1, -1, RWF_NOWAIT);
  // Linux 5.9 and 5.10 may answer 0 before the end of the file.
  return count > 0 && account(request, count);
}

// The pool's queue needs `next`, which the descriptor's line is using, so a proxy goes instead.
class file_job final : public operation {
 public:
  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* job) noexcept { free_frame(job, sizeof(file_job)); }

  explicit file_job(io_request& request) noexcept : request_(request) { host = request.host; }

  static bool submit(io_request& request) noexcept {
    try {
      auto job = std::make_unique<file_job>(request);
      request.host->pool().submit(*job);
      request.target->pool_job = job.release();
      request.place = io_place::pool;
      return false;
    } catch (const std::system_error& refused) {
      return account(request, -refused.code().value());
    } catch (const std::bad_alloc&) {
      return account(request, -ENOMEM);
    }
  }

  void withdraw() noexcept {
    if (host->pool().withdraw(*this)) end(false);
  }

  phase on_start() noexcept override { return phase::running; }
  std::string label() const override { return {}; }

  void on_work() noexcept override {
    long outcome = 0;
    do {
      outcome = call_once(request_);
    } while (outcome == -EINTR || !account(request_, outcome));
  }

  void on_return() noexcept override {
    --host->real_work;
    end(true);
  }

 private:
  void end(bool carried_out) noexcept {
    io_request& request = request_;
    delete this;
    conclude(request, carried_out);
  }

  io_request& request_;
};

class readiness final : public io_engine {
 public:
  engine kind() const noexcept override { return engine::readiness; }

  bool submit(io_request& request) noexcept override {
    descriptor_state& state = *request.target;
    const bool reads = request.kind == io_kind::read_some;
    if (state.kind == medium::file) {
      return (reads && read_cached(request)) || file_job::submit(request);
    }
    if (state.never_ready[state.line_of(request)]) return account(request, -EBADF);
    if (should_try_first(request)) {
      if (attempt(request)) return true;
      if (reads) state.reads_to_delay = reads_to_delay_after_a_miss;
    }
    request.place = io_place::watcher;
    update_watcher(state, request.host->native());
    return false;
  }

  void withdraw(io_request& request) noexcept override {
    descriptor_state& state = *request.target;
    if (request.place == io_place::pool) return static_cast<file_job*>(state.pool_job)->withdraw();
    request.place = io_place::nowhere;
    update_watcher(state, request.host->native());
    conclude(request, false);
  }
};

}  // namespace

io_engine& readiness_engine() noexcept {
  // Never destroyed, because a loop with static storage may be destroyed later.
  alignas(readiness) static std::byte storage[sizeof(readiness)];
  static auto* const shared = new (storage) readiness;
  return *shared;
}

}  // namespace evloom::detail
