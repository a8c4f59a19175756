// Puts a loop together from its parts.
#include <strings.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "evloom/watchers.hpp"
#include "runtime/driver.hpp"
#include "runtime/mailbox.hpp"
#include "runtime/ready_queue.hpp"
#include "runtime/runner.hpp"
#include "runtime/timers.hpp"
#include "world/posix/system.hpp"
#include "world/seam.hpp"

namespace evloom {
namespace {

constexpr engine fastest_engine = engine::io_uring;

engine engine_from_environment() noexcept {
  const char* setting = detail::trusted_variable("EVLOOM_ENGINE");
  std::string_view name = setting != nullptr ? setting : "";
  name.remove_prefix(std::min(name.find_first_not_of(" \t"), name.size()));
  name = name.substr(0, name.find_last_not_of(" \t") + 1);
  const auto is = [name](const char* known) {
    return name.size() == strlen(known) && strncasecmp(name.data(), known, name.size()) == 0;
  };
  if (is("readiness")) return engine::readiness;
  if (is("io_uring") || is("iouring") || is("io-uring")) return engine::io_uring;
  if (!name.empty() && !is("automatic")) {
    std::fputs("evloom: ignoring EVLOOM_ENGINE, which must be readiness or io_uring\n", stderr);
  }
  return fastest_engine;
}

loop_options settle_options(loop_options options, bool adopted) {
  const detail::loop_parts* const outer = detail::loop_parts::current();
  if (outer != nullptr && outer->driven_by != nullptr) {
    throw std::system_error(outer->driven_by->refuse("a second loop"), "evloom: a second loop");
  }
  if (options.pool_threads == 0) throw std::invalid_argument("evloom: pool_threads must not be 0");
  if (options.engine == engine::automatic) {
    // A ring takes over the loop's wait, which the owner of an adopted loop may have plans for.
    options.engine = adopted ? engine::readiness : engine_from_environment();
  }
  return options;
}

struct ev_loop* require(struct ev_loop* adopted) {
  if (adopted == nullptr) throw std::invalid_argument("evloom: cannot adopt a null loop");
  return adopted;
}

class native_loop {
 public:
  native_loop(detail::loop_parts& parts, struct ev_loop* adopted) {
    if (adopted == nullptr) owned_ = ev_loop_new(parts.options.flags);
    parts.native = adopted != nullptr ? adopted : owned_;
    if (parts.native == nullptr) std::rethrow_exception(detail::last_loop_error(nullptr));
  }
  native_loop(const native_loop&) = delete;
  native_loop& operator=(const native_loop&) = delete;
  ~native_loop() {
    if (is_owned()) ev_loop_destroy(owned_);
  }

  bool is_owned() const noexcept { return owned_ != nullptr; }

 private:
  struct ev_loop* owned_ = nullptr;
};

// Each part may use those before it, from its constructor to its destructor.
class assembly final : public detail::loop_parts {
 public:
  assembly(loop& handle, struct ev_loop* adopted, const loop_options& wanted)
      : loop_parts{.options = settle_options(wanted, adopted != nullptr),
                   .ready = &ready_,
                   .mail = &mail_,
                   .time = &time_,
                   .runs = &runs_,
                   .outside = &detail::real_world(),
                   .dispose = take_apart},
        native_(*this, adopted),
        ready_(handle, *this),
        engine_(outside->make_engine(*this)) {
    io = engine_.get();
  }
  assembly(const assembly&) = delete;
  assembly& operator=(const assembly&) = delete;

 private:
  static void take_apart(loop_parts& parts) noexcept {
    auto* const whole = static_cast<assembly*>(&parts);
    // Its tasks could never end, so like any thread's locals at exit they are left as they are.
    if (whole->is_in_use()) return;
    whole->wind_up();
    // After `exit` in a watcher's callback, the engine still has the requests of run's operation.
    if (!whole->runs_.is_inside_run_to_end()) delete whole;
  }

  void wind_up() noexcept {
    // A cleanup watcher may spawn a task, and a task may make a watcher.
    for (runs_.end_spawned(); !residents.alone(); runs_.end_spawned()) {
      auto* each = static_cast<detail::resident*>(residents.after());
      each->unlink();
      each->on_loop_end(native_.is_owned());
    }
  }

  // As when `exit` destroys a static loop, from one of its tasks or from another thread.
  bool is_in_use() const noexcept {
    return membership_.is_this_thread() ? ready_.in_turn() : runs_.is_running();
  }

  detail::thread_membership membership_{*this};
  native_loop native_;
  detail::ready_queue ready_;
  detail::mailbox mail_{*this};
  detail::timers time_{*this};
  std::unique_ptr<detail::io_engine> engine_;
  detail::runner runs_{*this};
};

}  // namespace

loop::loop(const loop_options& options) : parts_(new assembly(*this, nullptr, options)) {}

loop::loop(struct ev_loop* adopted, const loop_options& options)
    : parts_(new assembly(*this, require(adopted), options)) {}

engine loop::engine() const noexcept { return parts_->io->kind(); }

test_loop::test_loop(duration patience) {
  detail::loop_parts& parts = detail::loop_parts::of(*this);
  parts.io->insist_on_readiness();
  parts.time->use_virtual_time(patience);
}

void embed_watcher::embed(loop& inner) {
  if (!detail::loop_parts::of(inner).io->insist_on_readiness()) {
    throw std::logic_error("evloom: a loop that uses the io_uring engine cannot be embedded");
  }
  ev_embed_set(&native_watcher_, inner.native());
  start();
}

}  // namespace evloom
