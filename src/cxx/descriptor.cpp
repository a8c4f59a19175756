// A descriptor's lifetime, and the order of its requests.
#include <unistd.h>

#include <algorithm>
#include <new>

#include "engine.hpp"
#include "evloom/buffer.hpp"
#include "scheduler.hpp"

namespace evloom::detail {
namespace {

constexpr std::int16_t library_error(errc error) noexcept {
  return static_cast<std::int16_t>(-static_cast<int>(error));
}

io_request* after(const io_request& request) noexcept {
  return static_cast<io_request*>(request.next);
}

// Those that wait behind a head form a ring. The head points to the newest, and that to the oldest.
void join_line(io_request& head, io_request& added) noexcept {
  operation* const newest = std::exchange(head.next, &added);
  added.next = newest != nullptr ? std::exchange(newest->next, &added) : &added;
}

void leave_line(io_request& head, io_request& leaving) noexcept {
  operation* before = head.next;
  while (before->next != &leaving) before = before->next;
  before->next = leaving.next;
  if (head.next == &leaving) head.next = before == &leaving ? nullptr : before;
}

io_request* take_oldest(io_request& head) noexcept {
  if (head.next == nullptr) return nullptr;
  io_request* const oldest = after(*after(head));
  leave_line(head, *oldest);
  return oldest;
}

// Ends the head's turn, and hands the line to the oldest behind it.
void advance_line(io_request*& head) noexcept {
  io_request* const successor = take_oldest(*head);
  if (successor != nullptr) successor->next = head->next;
  head = successor;
}

void settle(descriptor_state& state) noexcept {
  if (!state.closed || !state.idle()) return;
  // Linux frees the number even if close fails, and file::sync is what reports a lost write.
  if (state.number() >= 0) ::close(std::exchange(state.watcher.fd, -1));
  if (state.holds == 0) delete &state;
}

// Drops `count` bytes, and then any empty buffers, from the front of a gathered write.
void drop_gathered(io_request& request, std::size_t count) noexcept {
  auto* buffer = static_cast<const_buffer*>(request.data);
  request.moved += count;
  for (; request.size != 0 && request.moved >= buffer->size(); ++buffer, --request.size) {
    request.moved -= buffer->size();
  }
  request.data = buffer;
}

void end_unserved(io_request& request) noexcept {
  request.error = library_error(errc::closed);
  request.finish(request.cancelling() ? phase::cancelled : phase::done);
}

}  // namespace

result<descriptor_state*> own_descriptor(int number, medium kind) noexcept {
  auto* state = new (std::nothrow) descriptor_state;
  if (state == nullptr) {
    ::close(number);
    return std::errc::not_enough_memory;
  }
  state->watcher.fd = number;
  state->kind = kind;
  return state;
}

int descriptor::native() const noexcept { return state_ != nullptr ? state_->number() : -1; }

void descriptor::close() noexcept {
  descriptor_state* const state = std::exchange(state_, nullptr);
  if (state == nullptr) return;
  const descriptor_hold hold(state);
  state->closed = true;
  for (io_request* head : state->first) {
    if (head == nullptr) continue;
    while (io_request* const behind = take_oldest(*head)) end_unserved(*behind);
    head->host->engine().withdraw(*head);
  }
}

descriptor_hold::descriptor_hold(descriptor_state* state) noexcept : state_(state) {
  if (state_ != nullptr) ++state_->holds;
}

descriptor_hold::~descriptor_hold() {
  if (state_ == nullptr) return;
  --state_->holds;
  settle(*state_);
}

phase io_request::on_start() noexcept {
  descriptor_state* const state = *source;
  if (state == nullptr || state->closed) {
    error = library_error(errc::closed);
    return phase::done;
  }
  target = state;
  if (state->watcher.data != host) {
    if (!state->idle()) {
      error = library_error(errc::busy);
      return phase::done;
    }
    state->watcher.data = host;
    // This loop may know the number as another file.
    ev_io_set(&state->watcher, state->number(), 0);
  }
  if (kind == io_kind::write_gathered) drop_gathered(*this, 0);
  if (size == 0 && kind <= io_kind::write_gathered) return phase::done;

  next = nullptr;
  io_request*& head = state->first[state->line_of(*this)];
  if (head != nullptr) {
    join_line(*head, *this);
    return phase::running;
  }
  head = this;
  if (!host->engine().submit(*this)) return phase::running;
  head = nullptr;
  return phase::done;
}

bool io_request::on_cancel() noexcept {
  io_request* const head = target->first[target->line_of(*this)];
  if (head == this) {
    host->engine().withdraw(*this);
    return false;
  }
  leave_line(*head, *this);
  finish(phase::cancelled);
  return false;
}

void conclude(io_request& request, bool carried_out) noexcept {
  descriptor_state& state = *request.target;
  io_request*& head = state.first[state.line_of(request)];
  advance_line(head);
  if (carried_out) {
    request.finish(phase::done);
  } else {
    end_unserved(request);
  }
  while (head != nullptr && head->host->engine().submit(*head)) {
    io_request& served = *head;
    advance_line(head);
    served.finish(phase::done);
  }
  settle(state);
}

bool account(io_request& request, long outcome) noexcept {
  if (outcome < 0) {
    request.error = static_cast<std::int16_t>(-outcome);
    return true;
  }
  const auto count = static_cast<std::size_t>(outcome);
  switch (request.kind) {
    case io_kind::read_some:
      if (count == 0) request.error = library_error(errc::end_of_stream);
      request.moved = count;
      return true;
    case io_kind::write_some:
    case io_kind::write_all:
    case io_kind::write_gathered:
      // A device that takes nothing, and gives no reason, would otherwise be asked for ever.
      if (count == 0) return account(request, -EIO);
      if (request.kind == io_kind::write_gathered) {
        drop_gathered(request, count);
        return request.size == 0;
      }
      request.moved += count;
      return request.kind == io_kind::write_some || request.moved == request.size;
    default: return true;
  }
}

std::error_code io_request::error_code() const noexcept {
  return error < 0 ? make_error_code(static_cast<errc>(-error)) : system_error_code(error);
}

std::string io_request::label() const {
  if (state != phase::running) return {};
  static constexpr std::array verbs{"read from", "write to", "write to", "write to",
                                    "sync",      "readable", "writable"};
  return verbs.at(static_cast<std::size_t>(kind)) +
         (" descriptor " + std::to_string(target->number()));
}

}  // namespace evloom::detail
