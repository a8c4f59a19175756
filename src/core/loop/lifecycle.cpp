// Creating and destroying loops.
#include "core/kernel/loop.hpp"
#include "core/loop/flags.hpp"
#include "core/loop/recovery.hpp"
#include "core/watchers/async.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/stat.hpp"

namespace evloom::core {
namespace {

const evx_creation_hooks* creation_hooks = nullptr;
void* creation_context = nullptr;

// As in libev, the default loop is always at one address, and its memory outlives it. Programs stop
// watchers on it from exit handlers, and destroy it from its own callbacks.
alignas(struct ev_loop) char default_loop_memory[sizeof(struct ev_loop)];

unsigned choose_flags(unsigned flags) {
  flags = apply_environment(flags);
  if (creation_hooks && creation_hooks->choose_flags)
    flags = creation_hooks->choose_flags(creation_context, flags);
  return flags & EVBACKEND_MASK ? flags : flags | backend::recommended();
}

struct ev_loop* construct(void* memory) {
  auto* created = new (memory) struct ev_loop;
  created->current_epoch = &sys::this_process().epoch;
  created->epoch = sys::process_epoch();
  return created;
}

// Returns 0 or an errno value.
int open_loop(loop& owner, unsigned flags) {
  owner.flags = flags;
  owner.clock.set_source(process_clock);
  owner.waits.meticulous = process_clock.custom != nullptr;
  int error = ENOTSUP;
  for (unsigned backend = EVBACKEND_IOURING; backend; backend >>= 1) {
    if (!(flags & backend & backend::supported())) continue;
    owner.poller = backend::open(backend, owner.io, error);
    owner.chosen_backend = owner.active_backend = backend;
    // A lesser backend is no cure for a passing lack of memory.
    if (owner.poller || error == ENOMEM) break;
  }
  return error;
}

// Touches none of the program's watchers, which may be freed already, and changes no kernel object,
// which a parent may share.
void dismantle(struct ev_loop& owner) {
  if (owner.children) abandon_children(owner);
  if (owner.signals) abandon_signals(owner);
  abandon_embeds(owner);
  if (owner.poller) owner.poller->destroy();
  sys::destroy(owner.children);
  sys::destroy(owner.signals);
  sys::destroy(owner.asyncs);
  sys::destroy(owner.periodics);
  sys::destroy(owner.stats);
  const bool is_default = owner.is_default;
  owner.~ev_loop();
  if (!is_default) return sys::release(&owner);
  construct(default_loop_memory)->break_request = EVBREAK_ALL;
}

struct ev_loop* finish_creation(struct ev_loop* created, cause failure, int errnum,
                                unsigned flags) {
  if (!errnum) {
    if (creation_hooks && creation_hooks->created)
      creation_hooks->created(creation_context, created);
    return created;
  }
  if (created) dismantle(*created);
  announce_creation_error(errnum == ENOMEM ? cause::no_memory : failure, errnum,
                          flags & EVBACKEND_MASK);
  return nullptr;
}

}  // namespace

struct ev_loop* create_loop(unsigned flags) {
  flags = choose_flags(flags);
  void* memory = sys::allocate(sizeof(struct ev_loop));
  struct ev_loop* created = memory ? construct(memory) : nullptr;
  return finish_creation(created, cause::no_backend, created ? open_loop(*created, flags) : ENOMEM,
                         flags);
}

struct ev_loop* create_default_loop(unsigned flags) {
  flags = choose_flags(flags);
  // Watchers may have been started on the remains of an earlier one.
  static bool has_remains = false;
  if (has_remains) {
    auto* remains = reinterpret_cast<struct ev_loop*>(default_loop_memory);
    remains->is_default = true;
    dismantle(*remains);
  }
  has_remains = true;
  struct ev_loop* created = construct(default_loop_memory);
  created->is_default = true;
  if (const int error = open_loop(*created, flags))
    return finish_creation(created, cause::no_backend, error, flags);
  const int error = handle_sigchld(*created);
  if (!error) ev_default_loop_ptr = created;
  return finish_creation(created, cause::no_wake_up, error, flags);
}

void destroy_loop(loop& owner) {
  if (!owner.poller) return;
  if (!owner.cleanups.empty()) {
    // No iteration follows, so a start that fails from here on is reported to no callback.
    owner.in_invoke_pending = true;
    owner.pending.release_held();
    owner.cleanups.queue(owner.pending, kind::cleanup);
    vary_order(owner);
    if (owner.invoke_hook) {
      owner.invoke_hook(owner.handle());
    } else {
      drain(owner);
    }
  }
  if (const evx_observer* observer = owner.observer; observer && observer->destroyed) {
    observer->destroyed(owner.observer_context, owner.handle());
  }
  if (owner.is_default) ev_default_loop_ptr = nullptr;
  dismantle(*owner.handle());
}

void set_creation_hooks(const evx_creation_hooks* hooks, void* context) {
  creation_hooks = hooks;
  creation_context = context;
}

}  // namespace evloom::core
