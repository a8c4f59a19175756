// A descriptor's lifetime, and the order of its requests.
#include "io/requests.hpp"
#include "runtime/driver.hpp"

namespace evloom::detail {
namespace {

io_engine& engine_of(const io_request& request) noexcept { return *loop_parts::of(request).io; }

io_request* after(const io_request& request) noexcept {
  return static_cast<io_request*>(request.next);
}

// Those that wait behind a head form a ring, linked both ways. The head points to the oldest.
void join_line(io_request& head, io_request& added) noexcept {
  io_request* const oldest = after(head);
  if (oldest == nullptr) {
    head.next = added.next = added.before = &added;
    return;
  }
  added.next = oldest;
  added.before = std::exchange(oldest->before, &added);
  added.before->next = &added;
}

void leave_line(io_request& head, io_request& leaving) noexcept {
  if (head.next == &leaving) head.next = leaving.next != &leaving ? leaving.next : nullptr;
  leaving.before->next = leaving.next;
  after(leaving)->before = leaving.before;
  leaving.moved = 0;
}

io_request* take_oldest(io_request& head) noexcept {
  io_request* const oldest = after(head);
  if (oldest != nullptr) leave_line(head, *oldest);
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
  if (state.kind == medium::file && state.holds != 0) return;
  if (state.number >= 0) state.home->close(state);
  if (state.holds == 0) delete &state;
}

phase refuse(io_request& request, errc reason) noexcept {
  request.error = static_cast<std::int16_t>(-static_cast<int>(reason));
  return phase::done;
}

// As io_engine::submit, but what was taken ahead comes first.
bool submit(io_request& request, bool overdue) noexcept {
  descriptor_state& state = *request.target;
  if (state.is_unstocked() || !request.reads()) return engine_of(request).submit(request, overdue);
  if (request.kind == io_kind::other_reading) return refuse(request, errc::busy) == phase::done;
  request.place = io_place::stock;
  if (state.ahead->empty()) return false;
  state.ahead->serve(request);
  return true;
}

void withdraw(io_request& request) noexcept {
  if (request.place == io_place::stock) return conclude(request, false);
  engine_of(request).withdraw(request);
}

// Submits the heads of a line until one has to wait.
void serve_line(io_request*& head, bool overdue) noexcept {
  while (head != nullptr && submit(*head, overdue)) {
    io_request& served = *head;
    advance_line(head);
    served.end_as(phase::done);
  }
}

void end_unserved(io_request& request) noexcept {
  refuse(request, errc::closed);
  request.end_as(request.cancelling() ? phase::cancelled : phase::done);
}

}  // namespace

std::error_code check_world(const descriptor_state& state, const loop_parts& user) noexcept {
  if (state.home == user.outside) return {};
  if (user.driven_by == nullptr) return std::make_error_code(std::errc::operation_not_supported);
  return user.driven_by->refuse(state.home == &real_world()
                                    ? "a real descriptor"
                                    : "a descriptor of another host, or from before a restart,");
}

std::error_code check_usable(const descriptor_state* state) noexcept {
  if (state == nullptr) return errc::closed;
  const loop_parts* const user = loop_parts::current();
  const bool on_host = user != nullptr && user->driven_by != nullptr;
  return on_host && state->home == &real_world() ? check_world(*state, *user) : std::error_code();
}

int descriptor::native() const noexcept {
  return state_ != nullptr ? state_->home->native(*state_) : -1;
}

void descriptor::close() noexcept {
  descriptor_state* const state = std::exchange(state_, nullptr);
  if (state == nullptr) return;
  const descriptor_hold hold(state);
  state->closed = true;
  for (io_request* head : state->first) {
    if (head == nullptr) continue;
    while (io_request* const behind = take_oldest(*head)) end_unserved(*behind);
    withdraw(*head);
  }
  if (state->feeder() != nullptr) withdraw(*state->feeder());
}

descriptor_hold::~descriptor_hold() {
  if (state == nullptr) return;
  --state->holds;
  settle(*state);
}

phase io_request::on_start() noexcept {
  descriptor_state* const owner = *source;
  if (owner == nullptr || owner->closed) return refuse(*this, errc::closed);
  target = owner;
  if (owner->home != loop_parts::of(*this).outside) [[unlikely]] {
    account(-check_world(*owner, loop_parts::of(*this)).value());
    return phase::done;
  }
  for (const io_request* const head : {owner->first[0], owner->first[1], owner->feeder()}) {
    if (head != nullptr && head->runs_on != runs_on) return refuse(*this, errc::busy);
  }
  next = nullptr;
  io_request*& head = owner->first[owner->line_of(*this)];
  if (head != nullptr) {
    join_line(*head, *this);
    return phase::running;
  }
  head = this;
  if (!submit(*this, false)) return phase::running;
  head = nullptr;
  return phase::done;
}

bool io_request::on_cancel() noexcept {
  io_request* const head = target->first[target->line_of(*this)];
  if (head == this) {
    withdraw(*this);
    return false;
  }
  leave_line(*head, *this);
  end_as(phase::cancelled);
  return false;
}

void conclude(io_request& request, bool carried_out) noexcept {
  descriptor_state& state = *request.target;
  io_request*& head = state.first[state.line_of(request)];
  advance_line(head);
  if (carried_out) {
    request.end_as(phase::done);
  } else {
    end_unserved(request);
  }
  // After a withdrawal the next may be about to be cancelled too, and must not take anything.
  serve_line(head, carried_out);
  settle(state);
}

void resume_reading(descriptor_state& state) noexcept {
  serve_line(state.first[descriptor_state::reading], false);
  settle(state);
}

bool io_request::account(outcome made) noexcept {
  if (made < 0) {
    error = static_cast<std::int16_t>(-made);
  } else {
    moved += static_cast<std::size_t>(made);
    target->quiet_sweeps = 0;
  }
  return true;
}

std::error_code io_request::error_code() const noexcept {
  return error < 0 ? make_error_code(static_cast<errc>(-error)) : system_error_code(error);
}

std::string io_request::label() const {
  if (state != phase::running) return {};
  return verb() + (" descriptor " + std::to_string(target->number));
}

void io_request::add_facts(operation_facts& facts) const noexcept {
  facts.watcher_type = EV_IO;
  facts.descriptor = target->home->native(*target);
  facts.events = reads() ? EV_READ : EV_WRITE;
}

}  // namespace evloom::detail
