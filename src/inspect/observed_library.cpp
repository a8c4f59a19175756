// The one difference between libev.so.4 and the copy that `evloom run` gives to programs: this copy
// needs the observer and calls it, so wherever and whenever it is loaded, its loops are seen.
#include "inspect/library.hpp"

namespace evloom::inspect {
namespace {

constexpr library functions = {ev_async_send,
                               ev_async_start,
                               ev_async_stop,
                               ev_backend,
                               ev_now,
                               ev_ref,
                               ev_timer_remaining,
                               ev_unref,
                               evx_read_counters,
                               evx_set_clock,
                               evx_set_creation_hooks,
                               evx_set_observer,
                               evx_shuffle,
                               evx_walk};

// ev_time and ev_sleep follow virtual time without any loop.
[[gnu::constructor]] void on_load() { evloom_observe(functions, false); }

}  // namespace

// A loop can be older than any constructor, as one made in a preinit function is.
extern "C" void evloom_before_loop_creation() { evloom_observe(functions, true); }

}  // namespace evloom::inspect
