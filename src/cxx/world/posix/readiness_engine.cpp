#include "world/posix/readiness_engine.hpp"

#include <evx.h>

#include "runtime/ready_queue.hpp"
#include "world/posix/edges.hpp"
#include "world/posix/extras.hpp"
#include "world/posix/file_job.hpp"

namespace evloom::detail {
namespace {

constexpr std::uint8_t reads_to_delay_after_a_miss = 8;

bool waits_for_watcher(const io_request* head) noexcept {
  return head != nullptr && head->place == io_place::watcher;
}

bool is_edge_triggered(const descriptor_state& state) noexcept {
  const posix_extras* const extras = posix_extras::existing(state);
  return extras != nullptr && extras->edges != nullptr;
}

void on_ready(struct ev_loop* loop, ev_io* watcher, int events) noexcept;

void update_watcher(posix_extras& extras, loop_parts& parts) noexcept {
  const descriptor_state& state = extras.owner;
  int wanted = (waits_for_watcher(state.first[descriptor_state::reading]) ? EV_READ : 0) |
               (waits_for_watcher(state.first[descriptor_state::writing]) ? EV_WRITE : 0);
  if (extras.edges != nullptr && wanted != 0) wanted = EV_READ;
  const int number = extras.edges != nullptr ? extras.edges->number() : state.number;
  ev_io* const watcher = &extras;
  const bool same_file = watcher->data == &parts && watcher->fd == number;
  if (watcher->active != 0 && same_file && (watcher->events & (EV_READ | EV_WRITE)) == wanted)
    return;
  if (watcher->active != 0 || watcher->pending != 0) ev_io_stop(parts.native, watcher);
  if (wanted == 0) return;
  if (!same_file) {
    // This loop may know the number as another file.
    ev_io_set(watcher, number, 0);
    watcher->data = &parts;
    watcher->cb = on_ready;
  }
  ev_io_modify(watcher, wanted);
  ev_io_start(parts.native, watcher);
}

// True if the request needs nothing more.
bool serve(io_request& head, posix_extras& extras) noexcept {
  for (outcome made = head.call(); made != -EAGAIN; made = head.call()) {
    if (made != -EINTR && head.account(made)) return true;
    // A further edge is certain only after EAGAIN.
    if (extras.edges == nullptr) return false;
  }
  const int error = avoid_spinning(extras);
  return error != 0 && head.account(-error);
}

void on_ready(struct ev_loop* loop, ev_io* watcher, int events) noexcept {
  auto& extras = static_cast<posix_extras&>(*watcher);
  auto& parts = owner_of<loop_parts>(watcher);
  const int error = (events & EV_ERROR) != 0 ? evx_last_errno(loop) : 0;
  if (extras.edges != nullptr) {
    take_edge(*extras.edges);
    events = EV_READ | EV_WRITE;
  }
  parts.ready->take_turn([&] {
    for (const auto& [line, event] : {std::pair{descriptor_state::reading, EV_READ},
                                      std::pair{descriptor_state::writing, EV_WRITE}}) {
      io_request* const head = extras.owner.first[line];
      if ((events & event) == 0 || !waits_for_watcher(head)) continue;
      if (error != 0 ? head->account(-error) : serve(*head, extras)) conclude(*head, true);
    }
    // Before any task runs, since one may hand the descriptor to another thread.
    update_watcher(extras, parts);
  });
}

bool should_try_first(io_request& request, bool overdue) noexcept {
  descriptor_state& state = *request.target;
  if (request.kind == io_kind::until_readable) return false;
  if (!request.is_read()) return true;
  if (overdue) return true;
  if (state.more_to_read) {
    posix_extras* const extras = posix_extras::existing(state);
    if (extras == nullptr || extras->full_reads_to_doubt == 0) return true;
    --extras->full_reads_to_doubt;
    return false;
  }
  if (state.traits.reads_always_wait) return false;
  if (state.reads_to_delay == 0) return true;
  --state.reads_to_delay;
  return false;
}

void note_miss(descriptor_state& state) noexcept {
  state.reads_to_delay = reads_to_delay_after_a_miss;
  if (!std::exchange(state.more_to_read, false)) return;
  posix_extras* const extras = posix_extras::of(state);
  if (extras != nullptr) extras->full_reads_to_doubt = reads_to_delay_after_a_miss;
}

}  // namespace

readiness_engine::~readiness_engine() { abandon_inherited_pool(); }

bool readiness_engine::submit(io_request& request, bool overdue) noexcept {
  descriptor_state& state = *request.target;
  if (state.kind == medium::file) return submit_to_file(request);
  if (request.reads() ? state.traits.never_readable : state.traits.never_writable) {
    return request.account(-EBADF);
  }
  if (is_edge_triggered(state)) {
    if (serve(request, *posix_extras::existing(state))) return true;
  } else if (should_try_first(request, overdue)) {
    if (attempt(request)) return true;
    if (request.reads()) note_miss(state);
  }
  posix_extras* const extras = posix_extras::of(state);
  if (extras == nullptr) return request.account(-ENOMEM);
  request.place = io_place::watcher;
  update_watcher(*extras, parts_);
  return false;
}

void readiness_engine::withdraw(io_request& request) noexcept {
  if (request.place == io_place::pool) return withdraw_from_file(request);
  request.place = io_place::nowhere;
  update_watcher(*posix_extras::existing(*request.target), parts_);
  conclude(request, false);
}

void readiness_engine::abandon_inherited_pool() noexcept {
  if (pool_ == nullptr || !pool_->is_inherited()) return;
  [[maybe_unused]] const thread_pool* const abandoned = pool_.release();
}

void readiness_engine::submit(job& work) {
  abandon_inherited_pool();
  if (pool_ == nullptr) pool_ = std::make_unique<thread_pool>(parts_.options.pool_threads);
  pool_->submit(work);
}

bool readiness_engine::withdraw(job& work) noexcept {
  abandon_inherited_pool();
  return pool_ != nullptr && pool_->withdraw(work);
}

}  // namespace evloom::detail
