// Hands socket and file transfers to an io_uring. While any is in flight, the loop sleeps in the
// ring, which also polls the loop's own descriptor: one system call submits, waits and collects.
// Whatever only waits for readiness stays with the readiness engine.
#include "engine.hpp"

#ifdef EVLOOM_HAS_URING

#include <evx.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "scheduler.hpp"

namespace evloom::detail {
namespace {

// Changed only in a child, while it has one thread.
unsigned forks_so_far = 0;

class ring final : public io_engine {
 public:
  explicit ring(scheduler& host) noexcept : host_(host) {
    after_wait_.data = this;
    after_wait_.cb = [](struct ev_loop*, ev_check* check, int) {
      static_cast<ring*>(check->data)->reap();
    };
  }
  ring(const ring&) = delete;
  ring& operator=(const ring&) = delete;

  // No request is left by now, but the poll holds the loop's descriptor open.
  ~ring() override {
    if (!open_) return;
    leave_wait();
    if (usable() && polling_) {
      io_uring_sync_cancel_reg everything{};
      everything.flags = IORING_ASYNC_CANCEL_ANY;
      everything.timeout = {-1, -1};
      io_uring_register_sync_cancel(&ring_, &everything);
      io_uring_get_events(&ring_);
    }
    io_uring_queue_exit(&ring_);
  }

  bool open() noexcept {
    static const bool sees_forks = pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; }) == 0;
    if (!sees_forks || evx_backend_fd(host_.native()) < 0) return false;
    io_uring_params parameters{};
    // Without DEFER_TASKRUN (Linux 6.1), completions interrupt the program's own system calls.
    parameters.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                       IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
    parameters.cq_entries = 4096;
    open_ = io_uring_queue_init_params(256, &ring_, &parameters) == 0;
    return open_;
  }

  engine kind() const noexcept override { return usable() ? engine::io_uring : engine::readiness; }

  bool submit(io_request& request) noexcept override {
    if (!suits_ring(request) || !usable() || !reserve_slot()) return fallback_.submit(request);
    io_uring_sqe* const entry = next_entry();
    if (entry == nullptr) return fallback_.submit(request);
    descriptor_state& state = *request.target;
    const std::uint32_t index = first_free_;
    first_free_ = slots_[index].next_free;
    slots_[index] = {&request};
    state.ring_slot[state.line_of(request)] = index;
    request.place = io_place::ring;
    prepare(*entry, request);
    entry->user_data = index;
    ++in_flight_;
    enter_wait();
    return false;
  }

  void withdraw(io_request& request) noexcept override {
    if (request.place != io_place::ring) return fallback_.withdraw(request);
    const std::uint32_t index = request.target->ring_slot[request.target->line_of(request)];
    if (cancel(index)) return;
    slots_[index].owes_cancel = true;
    owes_cancels_ = true;
  }

 private:
  // user_data is a slot's index, one of these, or poll_tag plus the poll's generation.
  static constexpr std::uint64_t ignored_tag = std::uint64_t{1} << 32;
  static constexpr std::uint64_t poll_tag = std::uint64_t{2} << 32;
  static constexpr std::uint32_t no_slot = UINT32_MAX;

  struct slot {
    io_request* request = nullptr;
    std::uint32_t next_free = no_slot;
    bool owes_cancel = false;
  };

  // A forked child shares the ring's memory with its parent, and must not touch it.
  bool usable() const noexcept { return fatal_error_ == 0 && forks_ == forks_so_far; }

  static bool suits_ring(const io_request& request) noexcept {
    const medium kind = request.target->kind;
    return (kind == medium::socket || kind == medium::file) &&
           request.kind != io_kind::write_gathered && request.kind < io_kind::until_readable;
  }

  static void prepare(io_uring_sqe& entry, const io_request& request) noexcept {
    constexpr std::size_t longest_transfer = std::size_t{1} << 30;
    constexpr auto current_position = static_cast<std::uint64_t>(-1);
    descriptor_state& state = *request.target;
    const int number = state.number();
    void* const data = static_cast<std::byte*>(request.data) + request.moved;
    const auto size =
        static_cast<unsigned>(std::min(request.size - request.moved, longest_transfer));
    const bool reads = request.kind == io_kind::read_some;
    if (request.kind == io_kind::sync) {
      io_uring_prep_fsync(&entry, number, 0);
    } else if (state.kind == medium::file && reads) {
      io_uring_prep_read(&entry, number, data, size, current_position);
    } else if (state.kind == medium::file) {
      io_uring_prep_write(&entry, number, data, size, current_position);
    } else if (reads) {
      io_uring_prep_recv(&entry, number, data, size, 0);
      if (state.reads_to_delay != 0) entry.ioprio |= IORING_RECVSEND_POLL_FIRST;
    } else {
      io_uring_prep_send(&entry, number, data, size, MSG_NOSIGNAL);
    }
  }

  bool reserve_slot() noexcept {
    if (first_free_ != no_slot) return true;
    try {
      slots_.emplace_back();
    } catch (const std::bad_alloc&) {
      return false;
    }
    first_free_ = static_cast<std::uint32_t>(slots_.size() - 1);
    return true;
  }

  io_request& release_slot(std::uint32_t index) noexcept {
    io_request& request = *slots_[index].request;
    slots_[index] = {nullptr, std::exchange(first_free_, index)};
    request.place = io_place::nowhere;
    --in_flight_;
    return request;
  }

  io_uring_sqe* next_entry() noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) note(io_uring_submit(&ring_));
    return io_uring_get_sqe(&ring_);
  }

  // Entries are issued in order, so this cannot reach a later request that reuses the slot.
  bool cancel(std::uint64_t user_data) noexcept {
    io_uring_sqe* const entry = usable() ? next_entry() : nullptr;
    if (entry == nullptr) return false;
    io_uring_prep_cancel64(entry, user_data, 0);
    entry->user_data = ignored_tag;
    return true;
  }

  void note(int outcome) noexcept {
    const bool passing = outcome >= 0 || outcome == -EINTR || outcome == -ETIME ||
                         outcome == -EBUSY || outcome == -EAGAIN || outcome == -ENOMEM;
    if (!passing) fatal_error_ = -outcome;
  }

  void enter_wait() noexcept {
    if (after_wait_.active != 0) return;
    ev_check_start(host_.native(), &after_wait_);
    const auto hook = [](void* self, int backend, ev_tstamp timeout) {
      return static_cast<ring*>(self)->wait(backend, timeout) ? 1 : 0;
    };
    evx_set_wait_cb(host_.native(), hook, this);
  }

  void leave_wait() noexcept {
    if (after_wait_.active == 0) return;
    ev_check_stop(host_.native(), &after_wait_);
    evx_set_wait_cb(host_.native(), nullptr, nullptr);
    // Unobserved, the loop may replace its descriptor twice and arrive at the same number.
    polled_ = -1;
  }

  void poll_backend(int backend) noexcept {
    if (polling_ && polled_ != backend && cancel(poll_tag + poll_generation_)) polling_ = false;
    io_uring_sqe* const entry = polling_ || backend < 0 ? nullptr : next_entry();
    if (entry == nullptr) return;
    io_uring_prep_poll_add(entry, backend, POLLIN);
    entry->user_data = poll_tag + ++poll_generation_;
    polling_ = true;
    polled_ = backend;
  }

  // Runs inside the loop's poll, so the completions stay in the queue for reap.
  bool wait(int backend, double timeout) noexcept {
    if (!usable()) return true;
    if (std::exchange(owes_cancels_, false)) {
      for (std::uint32_t index = 0; index < slots_.size(); ++index) {
        if (slots_[index].owes_cancel) slots_[index].owes_cancel = !cancel(index);
        owes_cancels_ |= slots_[index].owes_cancel;
      }
    }
    poll_backend(backend);
    if (timeout == 0 || (!polling_ && backend >= 0) || io_uring_cq_ready(&ring_) != 0) {
      note(io_uring_submit_and_get_events(&ring_));
    } else if (timeout < 0) {
      note(io_uring_submit_and_wait(&ring_, 1));
    } else {
      const auto nanoseconds = static_cast<long long>(std::ceil(clamp_seconds(timeout) * 1e9));
      __kernel_timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
      io_uring_cqe* first = nullptr;
      note(io_uring_submit_and_wait_timeout(&ring_, &first, 1, &limit, nullptr));
    }
    unsigned head = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) note_poll(completion->user_data);
    return !polling_ || polled_ != backend;
  }

  void note_poll(std::uint64_t user_data) noexcept {
    if (user_data == poll_tag + poll_generation_) polling_ = false;
  }

  void reap() noexcept {
    // Each is taken off the queue before its task runs, which may run the loop again.
    for (unsigned left = usable() ? io_uring_cq_ready(&ring_) : 0;
         left != 0 && usable() && io_uring_cq_ready(&ring_) != 0; --left) {
      const io_uring_cqe& completion = ring_.cq.cqes[*ring_.cq.khead & ring_.cq.ring_mask];
      const std::uint64_t user_data = completion.user_data;
      const int outcome = completion.res;
      io_uring_cq_advance(&ring_, 1);
      note_poll(user_data);
      if (user_data >= ignored_tag) continue;
      io_request& request = release_slot(static_cast<std::uint32_t>(user_data));
      host_.take_turn([&] { complete(request, outcome); });
    }
    if (!usable()) abandon_requests();
    if (in_flight_ == 0) leave_wait();
  }

  void complete(io_request& request, int outcome) noexcept {
    const bool undone = outcome == -ECANCELED || outcome == -EINTR || outcome == -EAGAIN;
    if (request.kind == io_kind::read_some && !undone) {
      request.target->reads_to_delay = static_cast<std::size_t>(outcome) < request.size;
    }
    if (!undone && account(request, outcome)) return conclude(request, true);
    if (unwanted(request)) return conclude(request, false);
    if (undone ? fallback_.submit(request) : submit(request)) conclude(request, true);
  }

  // Their completions can no longer be collected, so nobody knows how far they got.
  void abandon_requests() noexcept {
    const int error = fatal_error_ != 0 ? fatal_error_ : ECANCELED;
    host_.take_turn([&] {
      for (std::uint32_t index = 0; index < slots_.size(); ++index) {
        if (slots_[index].request == nullptr) continue;
        io_request& request = release_slot(index);
        conclude(request, account(request, -error));
      }
    });
  }

  scheduler& host_;
  io_engine& fallback_ = readiness_engine();
  io_uring ring_{};
  bool open_ = false;
  int fatal_error_ = 0;
  unsigned forks_ = forks_so_far;

  std::vector<slot> slots_;
  std::uint32_t first_free_ = no_slot;
  std::size_t in_flight_ = 0;
  bool owes_cancels_ = false;

  // Active, and so keeping the loop alive, while requests are in flight.
  ev_check after_wait_{};
  bool polling_ = false;
  int polled_ = -1;
  std::uint32_t poll_generation_ = 0;
};

}  // namespace

std::unique_ptr<io_engine> make_ring_engine(scheduler& host) noexcept {
  std::unique_ptr<ring> made(new (std::nothrow) ring(host));
  if (made == nullptr || !made->open()) return nullptr;
  return made;
}

}  // namespace evloom::detail

#else

namespace evloom::detail {

std::unique_ptr<io_engine> make_ring_engine(scheduler&) noexcept { return nullptr; }

}  // namespace evloom::detail

#endif
