// Recording, describing and announcing errors. None of it needs memory.
#pragma once

#include "core/base/watcher.hpp"
#include "evx.h"

namespace evloom::core {

enum class cause : uint8_t {
  none,
  no_memory,
  bad_descriptor,
  refused_descriptor,
  bad_mask,
  bad_delay,
  bad_repeat,
  bad_interval,
  bad_time,
  bad_signal,
  bad_path,
  no_wake_up,
  not_embeddable,
  nothing_to_wait_for,
  no_backend,
  poll_failed,
};

// Small enough to travel with a pending event.
struct event_note {
  kind type = kind::unknown;
  cause failure = cause::none;
  uint16_t errnum = 0;
};

// A lack of memory is the cause of whatever it makes fail.
event_note note_of(kind type, cause failure, int errnum);

struct error_record {
  event_note note;
  // The descriptor, signal or process that was watched, or the backends that were asked for.
  int subject = 0;
  // For its address alone: the watcher may be gone.
  void* watcher = nullptr;
};

[[gnu::cold, gnu::noinline]] error_record record_error(ev_watcher* watcher, event_note note);
[[gnu::cold]] size_t describe(const error_record& error, char* text, size_t size);

// Tells the hook, or else stderr.
[[gnu::cold]] void announce(struct ev_loop* owner, const error_record& error);
void set_error_hook(evx_error_cb hook);

// Why a loop was not created.
[[gnu::cold]] void announce_creation_error(cause failure, int errnum, unsigned backends);
error_record last_creation_error();

using syserr_hook = void (*)(const char* message);
void set_syserr_hook(syserr_hook hook);
// False if there is no hook.
bool call_syserr_hook(const char* message, int errnum);

}  // namespace evloom::core
