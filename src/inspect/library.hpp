// The observer reaches libev.so.4 through dlopen and not by linking to it. Linking would put the
// library's event_* functions in every descendant's global scope, where they can displace
// libevent's.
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

  // Says why on stderr if it fails.
  bool load();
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

// Prints "evloom: pid N " and the complaint. It leaves out names, which could hold anything.
void complain(const char* complaint);

}  // namespace evloom::inspect
