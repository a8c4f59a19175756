#include "sim/host/incarnation.hpp"

#include <csignal>
#include <mutex>
#include <tuple>

#include "evloom/detail/watcher.hpp"

namespace evloom::detail::simulated {
namespace {

loop_parts& with_native(loop_parts& parts, const native_side& native) noexcept {
  parts.native = native.get();
  return parts;
}

}  // namespace

class incarnation::alarm final : public appointment, public member_of<alarm> {
 public:
  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* block) noexcept { free_frame(block, sizeof(alarm)); }

  alarm(incarnation& owner, timer& target, void*& slot, ticks end) noexcept
      : deadline(end), owner_(owner), target_(target), slot_(slot) {}

  void expire() noexcept {
    timer& target = target_;
    slot_ = nullptr;
    delete this;
    timers::expire_now(target);
  }

  const ticks deadline;

 private:
  void on_due() override {
    owner_.due_.add(*this);
    owner_.request_turn();
  }

  incarnation& owner_;
  timer& target_;
  void*& slot_;
};

class incarnation::main_task final : public spawned<call<std::function<task<>()>>> {
 public:
  explicit main_task(incarnation& owner)
      : spawned(call<std::function<task<>()>>(std::in_place, std::move(owner.main_))),
        owner_(owner) {}
  ~main_task() override { owner_.main_has_ended_ = true; }

 private:
  incarnation& owner_;
};

incarnation::incarnation(machine& host, std::function<task<>()> main)
    : loop_parts{.options = {.engine = engine::readiness},
                 .ready = &tasks_,
                 .time = &timers_,
                 .runs = &runs_,
                 .io = &engine_,
                 .driven_by = this},
      host_(&host),
      shuffles_(host.kernel.net.settings.shuffle_tasks),
      native_(host),
      tasks_(handle_, with_native(*this, native_), *this, host.turns.guard),
      world_(std::make_shared<host_world>(*this)),
      engine_(*this),
      main_(std::move(main)) {
  outside = world_.get();
}

incarnation* incarnation::current() noexcept {
  loop_parts* const running = loop_parts::current();
  if (running == nullptr || running->driven_by == nullptr) return nullptr;
  return static_cast<incarnation*>(running);
}

loop_clock::time_point incarnation::now() const noexcept {
  return loop_clock::time_point(loop_clock::duration(host_->turns.time.now()));
}

std::chrono::system_clock::time_point incarnation::wall_now() const noexcept {
  return host_->wall_now();
}

void incarnation::start(timer& each, double deadline, void*& slot) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): a simulation has no way to go on without.
  auto* const made = new alarm(*this, each, slot, to_ticks(duration(deadline)));
  slot = made;
  host_->turns.time.set(*made, made->deadline, urgency::waiting);
}

void incarnation::stop(void*& slot) noexcept {
  delete static_cast<alarm*>(std::exchange(slot, nullptr));
}

void incarnation::note_native_use() noexcept {
  native_.note_use();
  // Another host, or the scenario, may be starting a watcher here.
  if (!tasks_.in_turn()) request_turn();
}

bool incarnation::take_over(ev_watcher& watcher, int type) noexcept {
  note_native_use();
  if (type == 0) return false;
  if (type != EV_SIGNAL) return static_cast<bool>(refuse(native_side::outside_need_of(type)));
  const int number = reinterpret_cast<ev_signal&>(watcher).signum;
  // The core refuses these without touching the process.
  if (number <= 0 || number >= NSIG || number == SIGKILL || number == SIGSTOP) return false;
  native_.watch_signal(watcher);
  return true;
}

bool incarnation::catch_signal(int number) noexcept {
  request_turn();
  return native_.feed_signal(number);
}

std::error_code incarnation::refuse(std::string_view what) noexcept {
  if (!is_cut_off_) {
    host_->turns.fail(host_->name() + ": " + printable(what) + " cannot be simulated");
  }
  return system_error_code(ENOTSUP);
}

void incarnation::request_turn() noexcept {
  if (host_ != nullptr && !after_busy_spell_.is_set()) host_->turns.enqueue(*this);
}

int incarnation::run_tasks() noexcept {
  return tasks_.run(shuffles_ ? &host_->task_order : nullptr);
}

// As on a real loop, whatever was ready before a deadline wins over it.
void incarnation::take_turn() noexcept {
  const running_here running(*this);
  tasks_.begin_turn();
  if (!std::exchange(has_begun_, true) && !is_cut_off_) begin();
  engine_.serve();
  int steps = 1 + run_tasks();
  if (!due_.empty() && !is_paused && !engine_.has_work()) {
    expire_timers();
    steps += run_tasks();
  }
  if (native_.is_used() && !is_cut_off_ && !is_paused) run_watchers();
  look_for_the_end();
  tasks_.end_turn();
  charge_for(steps);
  if (tasks_.has_ready() || !due_.empty() || engine_.has_work()) request_turn();
}

void incarnation::begin() noexcept {
  try {
    runs_.spawn(new main_task(*this));
  } catch (...) {
    main_has_ended_ = true;
    report(std::current_exception());
  }
}

// Only those of the earliest deadline. There are later ones after a pause.
void incarnation::expire_timers() noexcept {
  const ticks deadline = due_.front().deadline;
  while (!due_.empty() && due_.front().deadline == deadline) due_.pop().expire();
}

void incarnation::run_watchers() noexcept {
  const auto are_allowed = [this](int types) {
    const char* const need = native_side::outside_need_of(types);
    return need == nullptr || !refuse(need);
  };
  const int types = native_.active_types();
  if (!are_allowed(types)) return;
  try {
    native_.run(types);
  } catch (...) {
    report(std::current_exception());
  }
  if (is_cut_off_) return;
  timeline& line = host_->turns.time;
  const ticks wait = native_.time_to_wait();
  // A repeating timer that has fallen behind is due at this very moment, and fires just after it.
  const ticks least = wait == 0 && !native_.has_events() ? 1 : wait;
  line.set(for_watchers_, line.now() + least, wait == 0 ? urgency::under_way : urgency::waiting);
}

void incarnation::look_for_the_end() noexcept {
  if (runs_.has_failure()) report(runs_.take_failure());
  if (is_cut_off_) return;
  if (tasks_.expected_work() > engine_.job_count()) {
    std::ignore = refuse("the work of another thread, other than in_thread,");
  }
  if (!main_has_ended_ && !runs_.was_stopped()) return;
  // As a real loop does when it is destroyed.
  runs_.cancel_spawned(cancellation::requested);
  if (runs_.has_spawned()) return;
  release_residents(true);
  if (!runs_.has_spawned() && !is_cut_off_) host_->note_end("ends");
}

void incarnation::report(const std::exception_ptr& thrown) noexcept {
  if (is_cut_off_) return;
  std::string text = "an exception of an unknown type";
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& known) {
    text = printable(known.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the text stands.
  }
  host_->turns.fail(host_->name() + " threw: " + text, thrown);
}

// Tasks take no time, so one that never waits would stop the clock for all. After many steps each
// costs a microsecond, and then more and more, so that an hour passes soon too.
void incarnation::charge_for(int steps) noexcept {
  constexpr std::uint64_t free_steps = 1'000'000;
  constexpr std::uint64_t steps_per_doubling = 50'000;
  constexpr std::uint64_t most_doublings = 20;
  timeline& line = host_->turns.time;
  if (line.now() != busy_until_) busy_steps_ = 0;
  busy_until_ = line.now();
  busy_steps_ += static_cast<std::uint64_t>(steps);
  if (busy_steps_ <= free_steps || is_cut_off_) return;
  busy_until_ += steps * microsecond
                 << std::min((busy_steps_ - free_steps) / steps_per_doubling, most_doublings);
  line.set(after_busy_spell_, busy_until_, urgency::under_way);
}

void incarnation::cut_off() noexcept {
  const running_here running(*this);
  is_cut_off_ = true;
  is_paused = false;
  after_busy_spell_.withdraw();
  for_watchers_.withdraw();
  world_->cut_off();
  tasks_.withhold_results();
  runs_.cancel_spawned(cancellation::forced);
  host_->turns.note_death(*this);
}

void incarnation::release_residents(bool in_order) noexcept {
  while (!residents.alone()) {
    auto* const each = static_cast<resident*>(residents.after());
    each->unlink();
    each->on_loop_end(in_order);
  }
}

void incarnation::wind_up() noexcept {
  const running_here running(*this);
  release_residents(false);
  main_ = nullptr;
}

void incarnation::outlive_simulation() noexcept {
  // Reachable, so that a leak checker does not blame the library.
  static std::mutex mutex;
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): a destructor has nobody to tell.
  static auto* const kept = new std::vector<incarnation*>;
  const std::lock_guard held(mutex);
  kept->push_back(this);
  native_.detach();
  host_ = nullptr;
}

}  // namespace evloom::detail::simulated
