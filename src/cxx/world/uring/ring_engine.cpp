// Hands the requests of connections and listeners to an io_uring. While any is in flight, the loop
// sleeps in the ring, which also polls the loop's own descriptor: one system call submits, waits
// and collects.
#include "world/uring/ring_engine.hpp"

#include <evx.h>
#include <poll.h>

#include "runtime/ready_queue.hpp"
#include "world/uring/feeder.hpp"
#include "world/uring/tickets.hpp"

namespace evloom::detail {
namespace {

class ring_engine final : public io_engine {
 public:
  ring_engine(std::unique_ptr<io_engine> fallback, loop_parts& parts)
      : parts_(parts), fallback_(std::move(fallback)) {
    after_wait_.data = this;
    after_wait_.cb = [](struct ev_loop*, ev_check* check, int) {
      owner_of<ring_engine>(check).reap();
    };
  }

  // Only feeders and the poll are left by now. Left to the ring's own teardown, they would hold
  // their descriptors open for a while, and interrupt a later system call.
  ~ring_engine() override {
    tickets_.for_each([this](std::uint32_t, io_request& request) { stop(request); });
    while (tickets_.count() != 0) {
      wait(-1, -1);
      reap();
    }
    leave_wait();
    if (polling_ && cancel(poll_tag + poll_generation_)) ring_.submit_and_finish(1);
  }

  engine kind() noexcept override { return is_usable() ? engine::io_uring : engine::readiness; }

  bool insist_on_readiness() noexcept override {
    if (stage_ == stage::unopened) stage_ = stage::absent;
    return stage_ == stage::absent;
  }

  bool submit(io_request& request, bool overdue) noexcept override {
    descriptor_state& state = *request.target;
    // The ring of a process that was killed outlives it by some milliseconds, and would keep a
    // listener's address from the restarted server. So that needs consent.
    const bool suits =
        state.kind == medium::socket || (state.kind == medium::listener && state.takes_ahead);
    if (!suits || !is_usable()) return fallback_->submit(request, overdue);
    if ((overdue && request.kind != io_kind::until_readable) ||
        entry_writer::should_try_first(request)) {
      if (attempt(request)) return true;
      if (request.reads()) state.more_to_read = false;
    }
    io_uring_sqe* const entry = tickets_.reserve() ? ring_.next_entry() : nullptr;
    if (entry == nullptr) return fallback_->submit(request, overdue);
    feeder* const standing = wants_feeder(request) ? feeder::make_for(request) : nullptr;
    if (standing != nullptr) {
      standing->prepare(*entry);
      request.place = io_place::stock;
    } else {
      entries_.prepare(*entry, request);
    }
    const std::uint32_t ticket = tickets_.issue(standing != nullptr ? *standing : request);
    entry->user_data = state.ticket[state.line_of(request)] = ticket;
    enter_wait();
    return false;
  }

  void withdraw(io_request& request) noexcept override {
    if (request.place != io_place::ring && request.place != io_place::ring_poll) {
      return fallback_->withdraw(request);
    }
    descriptor_state& state = *request.target;
    if (!cancel(state.ticket[state.line_of(request)])) {
      owes_cancels_ = true;
    } else if (state.closed && (state.kind == medium::listener || &request == state.feeder())) {
      // The request holds the socket open. A listener's address must be free when close returns,
      // and no task waits for a feeder, so the loop may not poll again. The kernel ends a
      // cancelled request behind all that are ready, whose completions then wait for reap.
      ring_.submit_and_finish(tickets_.count());
      if (state.number >= 0) state.home->close(state);
    }
  }

  void submit(job& work) override { fallback_->submit(work); }
  bool withdraw(job& work) noexcept override { return fallback_->withdraw(work); }
  conduit* borrow_conduit() noexcept override { return fallback_->borrow_conduit(); }

 private:
  enum class stage : std::uint8_t { unopened, open, absent };

  // A completion's tag is a ticket, cancel_tag plus the low half of the tag that was cancelled, or
  // poll_tag plus the poll's generation.
  static constexpr std::uint64_t cancel_tag = std::uint64_t{1} << 32;
  static constexpr std::uint64_t poll_tag = std::uint64_t{2} << 32;

  // The ring is made on first use.
  bool is_usable() noexcept {
    if (stage_ == stage::unopened) {
      const bool has_descriptor = (ev_backend(parts_.native) & ev_embeddable_backends()) != 0;
      stage_ = has_descriptor && ring_.open() ? stage::open : stage::absent;
    }
    return stage_ == stage::open && ring_.is_usable();
  }

  // Entries are issued in order, so this cannot reach a later request that reuses the ticket.
  bool cancel(std::uint64_t tag) noexcept {
    io_uring_sqe* const entry = ring_.is_usable() ? ring_.next_entry() : nullptr;
    if (entry == nullptr) return false;
    io_uring_prep_cancel64(entry, tag, 0);
    entry->user_data = cancel_tag + static_cast<std::uint32_t>(tag);
    ++cancels_in_flight_;
    return true;
  }

  // The kernel cannot find a request between a wake-up and its next try, and if that try finds
  // nothing, the request goes back to waiting.
  void cancel_again(std::uint32_t ticket) noexcept {
    const io_request* const request = tickets_.find(ticket);
    if (request != nullptr && unwanted(*request) && !cancel(ticket)) owes_cancels_ = true;
  }

  bool wants_feeder(const io_request& request) noexcept {
    return feeder::pays_for(request) && (!request.is_read() || entries_.buffers() != nullptr);
  }

  void stop(io_request& standing) noexcept {
    standing.pressure = cancellation::requested;
    withdraw(standing);
  }

  void enter_wait() noexcept {
    if (after_wait_.active != 0) return;
    ev_check_start(parts_.native, &after_wait_);
    const auto hook = [](void* self, int backend, ev_tstamp timeout) {
      return static_cast<ring_engine*>(self)->wait(backend, timeout) ? 1 : 0;
    };
    evx_set_wait_cb(parts_.native, hook, this);
  }

  void leave_wait() noexcept {
    if (after_wait_.active == 0) return;
    ev_check_stop(parts_.native, &after_wait_);
    evx_set_wait_cb(parts_.native, nullptr, nullptr);
    // Unobserved, the loop may replace its descriptor twice and arrive at the same number.
    polled_ = -1;
  }

  void poll_backend(int backend) noexcept {
    if (polling_ && polled_ != backend && cancel(poll_tag + poll_generation_)) polling_ = false;
    io_uring_sqe* const entry = polling_ || backend < 0 ? nullptr : ring_.next_entry();
    if (entry == nullptr) return;
    io_uring_prep_poll_add(entry, backend, POLLIN);
    entry->user_data = poll_tag + ++poll_generation_;
    polling_ = true;
    polled_ = backend;
  }

  // Runs inside the loop's poll, so the completions stay in the queue for reap. Returns whether the
  // loop's own descriptor may be readable.
  bool wait(int backend, double timeout) noexcept {
    if (!ring_.is_usable()) return true;
    if (std::exchange(owes_cancels_, false)) {
      tickets_.for_each([this](std::uint32_t ticket, io_request&) { cancel_again(ticket); });
    }
    poll_backend(backend);
    const bool deaf = backend >= 0 && (!polling_ || polled_ != backend);
    const bool at_once = deaf || owes_cancels_ || ring_.has_completions();
    more_is_ready_ = ring_.submit_and_wait(at_once ? 0 : timeout);
    if (ring_.has_completion(poll_tag + poll_generation_)) polling_ = false;
    return !polling_ || polled_ != backend || more_is_ready_ || ring_.has_overflow();
  }

  // All that was ready at the poll is served before any timer. It is taken in the kernel's small
  // batches, each of which is answered while its sockets and buffers are still in the cache.
  void reap() noexcept {
    std::size_t calls_left = ring::calls_to_finish(tickets_.count());
    serve_completions();
    while (std::exchange(more_is_ready_, false) && calls_left-- != 0 && ring_.is_usable()) {
      more_is_ready_ = ring_.submit_and_wait(0);
      serve_completions();
    }
    if (!ring_.is_usable()) abandon_requests();
    if (tickets_.count() == 0) leave_wait();
  }

  void serve_completions() noexcept {
    // What the tasks submit meanwhile completes behind all these, and waits for the next call. An
    // overflow ends a multishot request, so it holds at most one completion for each.
    std::size_t left = ring_.is_usable() ? ring_.completion_count() : 0;
    if (ring_.has_overflow()) left += tickets_.count() + 2 * cancels_in_flight_ + 1;
    for (; left != 0; --left) {
      // Each is taken off the queue before its task runs, which may run the loop again.
      const std::optional<ring::completion> answer = ring_.take();
      if (!answer) break;
      if (answer->tag < cancel_tag) {
        parts_.ready->take_turn(
            [&] { complete(static_cast<std::uint32_t>(answer->tag), *answer); });
      } else if (answer->tag < poll_tag) {
        --cancels_in_flight_;
        if (answer->outcome == -ENOENT) cancel_again(static_cast<std::uint32_t>(answer->tag));
      } else if (answer->tag == poll_tag + poll_generation_) {
        polling_ = false;
      }
    }
  }

  void feed(feeder& standing, std::uint32_t ticket, const ring::completion& answer) noexcept {
    const bool stops = standing.deliver(answer, standing.is_read() ? entries_.buffers() : nullptr);
    if ((answer.flags & IORING_CQE_F_MORE) == 0) {
      tickets_.redeem(ticket);
      return standing.retire();
    }
    if (stops) stop(standing);
    resume_reading(*standing.target);
  }

  void complete(std::uint32_t ticket, const ring::completion& answer) noexcept {
    if (feeder* const standing = feeder::as_feeder(tickets_[ticket])) {
      return feed(*standing, ticket, answer);
    }
    io_request& request = tickets_.redeem(ticket);
    using verdict = entry_writer::verdict;
    const verdict found =
        entries_.judge(request, std::exchange(request.place, io_place::nowhere), answer);
    if (found == verdict::finished) return conclude(request, true);
    if (unwanted(request)) return conclude(request, false);
    if (found == verdict::ready && attempt(request)) return conclude(request, true);
    // Readiness also copes with a descriptor that polls as ready and is not.
    const bool on_ring = found == verdict::unfinished;
    if (on_ring ? submit(request, false) : fallback_->submit(request, false))
      conclude(request, true);
  }

  // Their completions can no longer be collected, so nobody knows how far they got.
  void abandon_requests() noexcept {
    parts_.ready->take_turn([this] {
      tickets_.for_each([this](std::uint32_t ticket, io_request& request) {
        tickets_.redeem(ticket);
        if (feeder* const standing = feeder::as_feeder(request)) {
          // A stream may now have a gap, but a listener can go on.
          if (standing->is_read()) standing->target->ahead->add_error(ring_.error());
          return standing->retire();
        }
        request.place = io_place::nowhere;
        conclude(request, request.account(-ring_.error()));
      });
    });
  }

  loop_parts& parts_;
  std::unique_ptr<io_engine> fallback_;
  stage stage_ = stage::unopened;
  ring ring_;
  entry_writer entries_{ring_};
  ticket_book tickets_;
  std::size_t cancels_in_flight_ = 0;
  bool owes_cancels_ = false;
  bool more_is_ready_ = false;

  // Active, and so keeping the loop alive, while requests are in flight.
  ev_check after_wait_{};
  bool polling_ = false;
  int polled_ = -1;
  std::uint32_t poll_generation_ = 0;
};

}  // namespace

std::unique_ptr<io_engine> add_ring(std::unique_ptr<io_engine> fallback, loop_parts& parts) {
  return std::make_unique<ring_engine>(std::move(fallback), parts);
}

}  // namespace evloom::detail
