#include "core/loop/lifecycle.hpp"

#include "core/loop/dispatch.hpp"
#include "core/loop/flags.hpp"

// Programs take this by copy relocation, so it must stay preemptible.
struct ev_loop* ev_default_loop_ptr = nullptr;

namespace evloom::core {
namespace {

const evx_creation_hooks* creation_hooks = nullptr;
void* creation_context = nullptr;

// As in libev, the default loop is always at one address, and its memory outlives it. Programs stop
// watchers on it from exit handlers, and destroy it from its own callbacks. What remains then is a
// loop without a poller.
alignas(struct ev_loop) char default_loop_memory[sizeof(struct ev_loop)];
bool has_remains = false;

unsigned choose_flags(unsigned flags, flag_limits limits) {
  flags = apply_environment(flags);
  if (const auto choose = function_in(creation_hooks, &evx_creation_hooks::choose_flags))
    flags = choose(creation_context, flags);
  if (!(flags & EVBACKEND_MASK)) flags |= backend::recommended();
  return (flags & limits.allowed) | limits.forced;
}

// Returns 0 or an errno value.
int open_loop(loop& owner) {
  owner.clock.set_source(process_clock, owner.counts_suspend());
  derive_paths(owner);
  return owner.poller.open(owner.flags);
}

// Touches none of the program's watchers, which may be freed already, and changes no kernel object,
// which a parent may share.
void dismantle(struct ev_loop& owner) {
  owner.outer.dismiss();
  owner.extensions.destroy_all();
  owner.~ev_loop();
}

void discard(struct ev_loop& owner) {
  const bool is_default = owner.is_default;
  dismantle(owner);
  if (!is_default) return sys::release(&owner);
  (new (default_loop_memory) struct ev_loop(0, false))->run.request_break(EVBREAK_ALL);
  has_remains = true;
}

struct ev_loop* finish_creation(struct ev_loop* created, cause failure, int errnum,
                                unsigned flags) {
  if (!errnum) {
    if (const auto tell = function_in(creation_hooks, &evx_creation_hooks::created))
      tell(creation_context, created);
    return created;
  }
  if (created) discard(*created);
  announce_creation_error(failure, errnum, flags & EVBACKEND_MASK);
  return nullptr;
}

}  // namespace

struct ev_loop* create_loop(unsigned flags, flag_limits limits) {
  flags = choose_flags(flags, limits);
  void* memory = sys::allocate(sizeof(struct ev_loop));
  struct ev_loop* created = memory ? new (memory) struct ev_loop(flags, false) : nullptr;
  return finish_creation(created, cause::no_backend, created ? open_loop(*created) : ENOMEM, flags);
}

struct ev_loop* create_default_loop(unsigned flags, int (*listen_for_children)(loop& owner),
                                    flag_limits limits) {
  flags = choose_flags(flags, limits);
  // Watchers may have been started on the remains.
  if (std::exchange(has_remains, false))
    dismantle(*reinterpret_cast<struct ev_loop*>(default_loop_memory));
  auto* created = new (default_loop_memory) struct ev_loop(flags, true);
  if (const int error = open_loop(*created))
    return finish_creation(created, cause::no_backend, error, flags);
  const int error = created->reaps_every_child() ? listen_for_children(*created) : 0;
  if (!error) ev_default_loop_ptr = created;
  return finish_creation(created, cause::no_wake_up, error, flags);
}

void destroy_loop(loop& owner) {
  if (!owner.poller.is_open()) return;
  if (owner.phases.has(phase::at_destroy)) {
    // No iteration follows, so a start that fails from here on is reported to no callback.
    owner.run.set_invoking(true);
    owner.pending.release_held();
    fire(owner, phase::at_destroy);
  }
  owner.instruments.observer().tell(&evx_observer::destroyed, owner.handle());
  if (owner.is_default) ev_default_loop_ptr = nullptr;
  discard(*owner.handle());
}

void set_creation_hooks(const evx_creation_hooks* hooks, void* context) {
  creation_hooks = hooks;
  creation_context = context;
}

}  // namespace evloom::core
