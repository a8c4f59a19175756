// The layouts that compiled programs depend on, for any size of pointer and struct stat.
#include <cstddef>

#include "ev.h"

namespace {

constexpr size_t word = sizeof(void*);
// Three ints, padded for the two pointers that follow.
constexpr size_t header = (3 * sizeof(int) + word - 1) / word * word + 2 * word;
constexpr size_t listed = header + word;
// Some 32-bit machines align a double to 8.
constexpr size_t time_alignment = alignof(ev_watcher_time);
constexpr size_t timed = (header + time_alignment - 1) / time_alignment * time_alignment + 8;

template <class... Watcher>
constexpr bool share_the_header = ((offsetof(Watcher, active) == 0 &&
                                    offsetof(Watcher, pending) == 4 &&
                                    offsetof(Watcher, priority) == 8 &&
                                    offsetof(Watcher, data) == header - 2 * word &&
                                    offsetof(Watcher, cb) == header - word) &&
                                   ...);

static_assert(share_the_header<ev_watcher, ev_watcher_list, ev_watcher_time, ev_io, ev_timer,
                               ev_periodic, ev_signal, ev_child, ev_stat, ev_idle, ev_prepare,
                               ev_check, ev_fork, ev_cleanup, ev_embed, ev_async>);
static_assert(sizeof(ev_idle) == header && sizeof(ev_prepare) == header &&
              sizeof(ev_check) == header && sizeof(ev_fork) == header &&
              sizeof(ev_cleanup) == header);
static_assert(offsetof(ev_io, fd) == listed && offsetof(ev_io, events) == listed + 4 &&
              sizeof(ev_io) == listed + 8);
static_assert(offsetof(ev_timer, at) == timed - 8 && offsetof(ev_timer, repeat) == timed &&
              sizeof(ev_timer) == timed + 8);
static_assert(offsetof(ev_periodic, at) == timed - 8 && offsetof(ev_periodic, offset) == timed &&
              offsetof(ev_periodic, interval) == timed + 8 &&
              offsetof(ev_periodic, reschedule_cb) == timed + 16);
static_assert(offsetof(ev_signal, signum) == listed && sizeof(ev_signal) == listed + word);
static_assert(offsetof(ev_child, flags) == listed && offsetof(ev_child, pid) == listed + 4 &&
              offsetof(ev_child, rpid) == listed + 8 &&
              offsetof(ev_child, rstatus) == listed + 12 && sizeof(ev_child) == listed + 16);
static_assert(offsetof(ev_async, sent) == header && sizeof(ev_async) == listed);
static_assert(offsetof(ev_stat, timer) == listed &&
              offsetof(ev_stat, interval) == listed + sizeof(ev_timer) &&
              offsetof(ev_stat, path) == offsetof(ev_stat, interval) + 8 &&
              offsetof(ev_stat, attr) == offsetof(ev_stat, prev) + sizeof(struct stat) &&
              offsetof(ev_stat, wd) == offsetof(ev_stat, attr) + sizeof(struct stat));
static_assert(offsetof(ev_embed, other) == header && offsetof(ev_embed, io) == listed);
static_assert(word != 8 || (sizeof(ev_periodic) == 64 && offsetof(ev_stat, prev) == 104 &&
                            sizeof(ev_embed) == 360 && offsetof(ev_embed, timer) == 152 &&
                            offsetof(ev_embed, cleanup) == 328));

}  // namespace
