// The members of `loop` that only pass a call on to its parts, whoever put those together.
#include "runtime/parts.hpp"
#include "runtime/ready_queue.hpp"
#include "runtime/runner.hpp"
#include "runtime/timers.hpp"

namespace evloom {

loop::~loop() {
  if (parts_->dispose != nullptr) parts_->dispose(*parts_);
}

loop& loop::current() {
  const detail::loop_parts* const found = detail::loop_parts::current();
  if (found == nullptr) throw std::logic_error("evloom: this thread has no loop");
  return found->ready->handle;
}

void loop::run() { parts_->runs->run(); }

void loop::run_to_end(detail::operation& operation) { parts_->runs->run_to_end(operation); }

void loop::stop() noexcept { parts_->runs->stop(); }

void loop::add(detail::scope_child* child) noexcept { parts_->runs->spawn(child); }

loop_clock::time_point loop::now() const noexcept { return parts_->time->now(); }

std::chrono::system_clock::time_point loop::wall_now() const noexcept {
  return parts_->time->wall_now();
}

bool loop::is_simulated() const noexcept { return parts_->driven_by != nullptr; }

std::string loop::dump_tasks() const { return parts_->runs->dump(); }

std::string loop::dump_tasks(const dump_options& options) const {
  return parts_->runs->dump(options.fold);
}

struct ev_loop* loop::native() const noexcept {
  return parts_->use_native();
}

}  // namespace evloom
