#include <strings.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "engine.hpp"
#include "scheduler.hpp"

namespace evloom {
namespace {

constexpr engine fastest_engine = engine::io_uring;

engine engine_from_environment() noexcept {
  const char* setting = secure_getenv("EVLOOM_ENGINE");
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

}  // namespace

loop::loop(const loop_options& options)
    : scheduler_(new detail::scheduler(*this, nullptr, settle_options(options, false))) {}

loop::loop(struct ev_loop* adopted, const loop_options& options)
    : scheduler_(new detail::scheduler(*this, require(adopted), settle_options(options, true))) {}

loop::~loop() { delete scheduler_; }

loop& loop::current() {
  detail::scheduler* found = detail::scheduler::current();
  if (found == nullptr) throw std::logic_error("evloom: this thread has no loop");
  return found->handle();
}

void loop::run() { scheduler_->run(); }

void loop::run_to_end(detail::operation& operation) { scheduler_->run_to_end(operation); }

void loop::stop() noexcept { scheduler_->stop(); }

void loop::add(detail::scope_child* child) noexcept { scheduler_->spawn(child); }

loop_clock::time_point loop::now() const noexcept { return scheduler_->now(); }

engine loop::engine() const noexcept { return scheduler_->engine().kind(); }

std::string loop::dump_tasks() const { return scheduler_->dump(); }

struct ev_loop* loop::native() const noexcept {
  return scheduler_->native();
}

test_loop::test_loop(duration patience) { detail::scheduler::of(*this).use_virtual_time(patience); }

}  // namespace evloom
