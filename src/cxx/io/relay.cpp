#include "evloom/detail/relay.hpp"

#include "io/copy.hpp"
#include "io/requests.hpp"

namespace evloom::detail {
namespace {

bool is_still_quiet(const connection& side) noexcept {
  return side.is_open() && state_of(side)->quiet_sweeps != 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-exception-escape): emplace ends with a std::get that cannot fail.

relay_operation::relay_operation(client_record& client, connection& upstream) noexcept
    : client_(&client), upstream_(&upstream) {
  // So that even a relay that is cancelled at once resets both sides.
  always_starts = true;
}

relay_operation::relay_operation(client_record& client, connection& upstream, copying outward,
                                 copying inward) noexcept
    : relay_operation(client, upstream) {
  ways_[0].step.emplace<copying>(std::move(outward));
  ways_[1].step.emplace<copying>(std::move(inward));
}

operation* relay_operation::direction::current() noexcept {
  if (auto* const read = std::get_if<reading>(&step)) return read;
  if (auto* const write = std::get_if<writing>(&step)) return write;
  if (auto* const poll = std::get_if<polling>(&step)) return &poll->wait;
  if (auto* const burst = std::get_if<bursting>(&step)) return burst;
  return std::get_if<copying>(&step);
}

connection& relay_operation::source_of(const direction& way) noexcept {
  return &way == ways_.data() ? client_->socket : *upstream_;
}

connection& relay_operation::sink_of(const direction& way) noexcept {
  return &way == ways_.data() ? *upstream_ : client_->socket;
}

void relay_operation::await_input(direction& way, bool in_bulk) noexcept {
  way.bytes.reset();
  if (in_bulk) {
    way.step.emplace<polling>(polling{source_of(way).until_readable()});
  } else {
    way.step.emplace<reading>(state_of(source_of(way)), io_kind::read_pooled, &way.bytes,
                              bulk_bytes);
  }
}

result<void> relay_operation::pass_on_end(direction& way, std::error_code error) noexcept {
  way.step.emplace<std::monostate>();
  return error == errc::end_of_stream ? sink_of(way).shutdown_write() : error;
}

// Replaces a step that is done with the next.
result<void> relay_operation::follow_step(direction& way) {
  if (const auto* const read = std::get_if<reading>(&way.step)) {
    const result<std::size_t> count = read->take_result();
    if (!count) return pass_on_end(way, count.error());
    way.step.emplace<writing>(state_of(sink_of(way)), io_kind::write_all, way.bytes.data(), *count);
    return {};
  }
  if (const auto* const write = std::get_if<writing>(&way.step)) {
    const result<void> written = write->take_result();
    await_input(way, write->size >= bulk_bytes);
    return written;
  }
  if (const auto* const poll = std::get_if<polling>(&way.step)) {
    const result<void> ready = poll->wait.take_result();
    way.step.emplace<bursting>(copy_burst(source_of(way), sink_of(way)));
    return ready;
  }
  if (auto* const burst = std::get_if<bursting>(&way.step)) {
    const result<bool> in_bulk = burst->take_result();
    if (!in_bulk) return pass_on_end(way, in_bulk.error());
    await_input(way, *in_bulk);
    return {};
  }
  const result<void> copied = std::get<copying>(way.step).take_result();
  way.step.emplace<std::monostate>();
  return copied;
}

void relay_operation::end_step(direction& way) noexcept {
  result<void> went = std::errc::operation_canceled;
  try {
    if (way.current()->state != phase::cancelled) went = follow_step(way);
  } catch (...) {
    add_failure(std::current_exception());
  }
  if (went) return;
  way.step.emplace<std::monostate>();
  if (outcome_) outcome_ = went;
  for (direction& each : ways_) {
    if (operation* const other = each.current()) other->request_cancel();
  }
}

void relay_operation::run_steps(direction& way) noexcept {
  while (operation* const step = way.current()) {
    const bool broken = !outcome_ && !cancelling();
    if (launch(*step, broken ? cancellation::requested : pressure) == phase::running) return;
    // Steps that end at once must not keep the loop to themselves.
    if (--runs_on->budget <= 0) return runs_on->enqueue(*step);
    end_step(way);
  }
}

phase relay_operation::on_start() noexcept {
  client_->partner = upstream_;
  for (direction& way : ways_) {
    if (way.current() == nullptr) await_input(way, false);
    run_steps(way);
  }
  return conclude();
}

phase relay_operation::on_child_end(operation& child) noexcept {
  direction& way = ways_[ways_[0].current() == &child ? 0 : 1];
  end_step(way);
  run_steps(way);
  return conclude();
}

phase relay_operation::conclude() noexcept {
  if (next_child(nullptr) != nullptr) return phase::running;
  client_->partner = nullptr;
  const bool cancelled = cancelling() && outcome_.error() == std::errc::operation_canceled;
  // A read may have finished despite the cancellation, and its bytes have then gone nowhere.
  const bool whole = outcome_ || (cancelled && client_->idle_with_all_written &&
                                  is_still_quiet(client_->socket) && is_still_quiet(*upstream_));
  for (connection* const side : {&client_->socket, upstream_}) {
    if (whole && !failure) {
      side->close();
    } else {
      side->reset();
    }
  }
  if (failure) return phase::failed;
  return cancelled ? phase::cancelled : phase::done;
}

operation* relay_operation::next_child(operation* previous) noexcept {
  operation* const first = ways_[0].current();
  if (previous == nullptr && first != nullptr) return first;
  return previous == first ? ways_[1].current() : nullptr;
}

std::string relay_operation::label() const { return "relay"; }

// NOLINTEND(bugprone-exception-escape)

}  // namespace evloom::detail
