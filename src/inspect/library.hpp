// The observer does not link to libev.so.4, which would put the library's event_* functions in
// every descendant's global scope, where they can displace libevent's. The library brings its
// functions.
#pragma once

#include <evx.h>

#include <climits>

namespace evloom::inspect {

struct library {
  decltype(&ev_async_send) async_send;
  decltype(&ev_async_start) async_start;
  decltype(&ev_async_stop) async_stop;
  decltype(&ev_backend) backend;
  decltype(&ev_now) now;
  decltype(&ev_ref) ref;
  decltype(&ev_timer_remaining) timer_remaining;
  decltype(&ev_unref) unref;
  decltype(&evx_read_counters) read_counters;
  decltype(&evx_set_clock) set_clock;
  decltype(&evx_set_creation_hooks) set_creation_hooks;
  decltype(&evx_set_observer) set_observer;
  decltype(&evx_shuffle) shuffle;
  decltype(&evx_walk) walk;
};

inline library libev;

// Read at the start, while /proc is sure to be within reach.
inline char executable_path[PATH_MAX];

template <class Visitor>
void for_each_watcher(struct ev_loop* loop, Visitor visit) {
  libev.walk(
      loop,
      [](void* context, const evx_watcher_info* info) { (*static_cast<Visitor*>(context))(*info); },
      &visit);
}

// Loads the libev.so.4 that lies beside the observer, whose SONAME then satisfies whatever the
// program loads later, even after a chroot or a change of user. Returns false if one was loaded.
bool load_library();

// Prints "evloom: pid N " and the complaint. It leaves out names, which could hold anything.
void complain(const char* complaint);

// The observer's only export. libev.so.4 calls it when it is loaded, and before it creates a loop.
extern "C" [[gnu::visibility("default")]] void evloom_observe(const library& functions,
                                                              bool creating_a_loop);

}  // namespace evloom::inspect
