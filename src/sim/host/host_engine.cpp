#include "sim/host/host_engine.hpp"

#include "sim/host/incarnation.hpp"

namespace evloom::detail::simulated {
namespace {

// True if the request needs nothing more.
bool carry_out(io_request& request) noexcept {
  if (request.kind == io_kind::until_readable) {
    const resource* const object = handle::of(*request.target).object.get();
    return object == nullptr || object->is_readable();
  }
  for (outcome made = request.call(); made != -EAGAIN; made = request.call()) {
    if (request.account(made)) return true;
  }
  return false;
}

}  // namespace

// A request on a file, or a job. It waits for a thread, is carried out, and then waits for as long
// as the disk took.
class host_engine::errand final : public appointment,
                                  public member_of<errand>,
                                  public member_of<host_engine> {
 public:
  errand(host_engine& engine, io_request* on_file, job* blocking) noexcept
      : request(on_file), work(blocking), engine_(engine) {}

  const void* subject() const noexcept {
    return work != nullptr ? work : static_cast<void*>(request);
  }

  io_request* const request;
  job* const work;
  bool has_begun = false;
  disk_bill bill;

 private:
  void on_due() override {
    engine_.due_.add(*this);
    engine_.owner_.request_turn();
  }

  host_engine& engine_;
};

host_engine::host_engine(incarnation& owner) noexcept : owner_(owner) {}

host_engine::~host_engine() = default;

void host_engine::wake(handle& changed) noexcept {
  woken_.add(changed);
  owner_.request_turn();
}

void host_engine::serve() noexcept {
  roster<handle, host_engine> changed;
  changed.take_all(woken_);
  while (!changed.empty()) {
    descriptor_state& state = changed.pop().state;
    for (const std::size_t line : {descriptor_state::reading, descriptor_state::writing}) {
      io_request* const head = state.first[line];
      if (head != nullptr && carry_out(*head)) conclude(*head, true);
    }
  }
  while (!due_.empty() && !owner_.is_paused) carry_on(due_.pop());
  while (owner_.is_cut_off() && !errands_.empty()) finish(errands_.front());
}

bool host_engine::submit(io_request& request, bool /*overdue*/) noexcept {
  if (request.target->kind != medium::file || request.kind == io_kind::until_readable ||
      owner_.is_cut_off()) {
    request.place = io_place::watcher;
    return carry_out(request);
  }
  request.place = io_place::pool;
  send_off(&request, nullptr);
  return false;
}

void host_engine::withdraw(io_request& request) noexcept {
  if (request.place != io_place::pool || recall(&request)) conclude(request, false);
}

void host_engine::submit(job& work) { send_off(nullptr, &work); }

bool host_engine::withdraw(job& work) noexcept { return recall(&work); }

void host_engine::send_off(io_request* request, job* work) {
  auto* const made = new errand(*this, request, work);
  errands_.add(*made);
  by_subject_.emplace(made->subject(), made);
  if (work != nullptr) ++job_count_;
  machine& host = owner_.host();
  const ticks delay = host.task_order.up_to(to_ticks(host.kernel.net.settings.thread_delay));
  host.turns.time.set(*made, host.turns.time.now() + delay, urgency::under_way);
}

bool host_engine::recall(const void* subject) noexcept {
  const auto found = by_subject_.find(subject);
  if (found == by_subject_.end() || found->second->has_begun) return false;
  if (found->second->work != nullptr) --job_count_;
  delete found->second;
  by_subject_.erase(found);
  return true;
}

void host_engine::carry_on(errand& due) noexcept {
  if (owner_.is_cut_off()) return;
  machine& host = owner_.host();
  if (!std::exchange(due.has_begun, true)) {
    (void)host.disk.take_bill();
    if (due.work != nullptr) {
      due.work->work();
    } else {
      carry_out(*due.request);
    }
    due.bill = host.disk.take_bill();
    // The work may have crashed its own host.
    if (owner_.is_cut_off()) return;
    if (due.bill.time != 0) {
      return host.turns.time.set(due, host.turns.time.now() + due.bill.time, urgency::under_way);
    }
  }
  host.disk.settle(due.bill);
  finish(due);
}

void host_engine::finish(errand& done) noexcept {
  io_request* const request = done.request;
  job* const work = done.work;
  by_subject_.erase(done.subject());
  delete &done;
  if (work == nullptr) return conclude(*request, true);
  --job_count_;
  work->hand_back();
}

}  // namespace evloom::detail::simulated
