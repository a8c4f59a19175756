#include "core/kernel/errors.hpp"

#include <strings.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "sys/diagnostics.hpp"
#include "sys/process.hpp"

namespace evloom::core {
namespace {

constexpr size_t longest_sentence_bytes = 256;

std::atomic<evx_error_cb> error_hook{nullptr};
std::atomic<syserr_hook> syserr_callback{nullptr};
// Guarded by the process lock.
error_record creation_error;

const char* explain(cause failure) {
  switch (failure) {
    case cause::no_memory: return "there was no memory";
    case cause::bad_descriptor: return "the descriptor is not open in the program";
    case cause::refused_descriptor: return "the kernel refused to watch the descriptor";
    case cause::bad_mask: return "its events hold more than EV_READ, EV_WRITE and EVX_URGENT";
    case cause::bad_delay: return "its delay is not a number";
    case cause::bad_repeat: return "its repeat is negative or not a number";
    case cause::bad_interval: return "its interval is negative or not a number";
    case cause::bad_time:
      return "its offset, or the time from its reschedule_cb, is not a usable number";
    case cause::bad_signal: return "the signal cannot be caught";
    case cause::bad_path: return "its path is NULL";
    case cause::no_wake_up: return "the loop could not open a descriptor to wake itself";
    case cause::not_embeddable: return "the other loop cannot be embedded in this one";
    case cause::nothing_to_wait_for: return "it has neither a descriptor nor a timeout";
    case cause::no_backend: return "no requested backend works";
    default: return "the poll for events failed";
  }
}

bool aborts_on_error() {
  const char* setting = sys::trusted_environment("EVLOOM_ABORT");
  if (!setting) return false;
  constexpr char spaces[] = " \t\r\n";
  setting += strspn(setting, spaces);
  const size_t length = strcspn(setting, spaces);
  static constexpr char ways_to_say_no[][6] = {"", "0", "no", "off", "false"};
  for (const char* off : ways_to_say_no) {
    if (strlen(off) == length && strncasecmp(setting, off, length) == 0) return false;
  }
  return true;
}

}  // namespace

event_note note_of(kind type, cause failure, int errnum) {
  return {type, errnum == ENOMEM ? cause::no_memory : failure, static_cast<uint16_t>(errnum)};
}

error_record record_error(ev_watcher* watcher, event_note note) {
  error_record error{note, 0, watcher};
  if (note.type == kind::io) error.subject = as<ev_io>(watcher)->fd;
  if (note.type == kind::signal) error.subject = as<ev_signal>(watcher)->signum;
  if (note.type == kind::child) error.subject = as<ev_child>(watcher)->pid;
  return error;
}

size_t describe(const error_record& error, char* text, size_t size) {
  const auto [type, failure, errnum] = error.note;
  if (failure == cause::none) return snprintf(text, size, "%s", "");
  char lead[96] = "";
  if (type != kind::unknown) {
    const char* noun = type == kind::io       ? "fd"
                       : type == kind::signal ? "signal"
                       : type == kind::child  ? "pid"
                                              : nullptr;
    char subject[32] = "";
    if (noun) snprintf(subject, sizeof subject, " (%s %d)", noun, error.subject);
    snprintf(lead, sizeof lead, "ev_%s %p%s was stopped: ", name_of(type), error.watcher, subject);
  } else if (error.subject) {
    snprintf(lead, sizeof lead, "no loop was created (backends %#x): ", error.subject);
  } else if (failure != cause::poll_failed) {
    snprintf(lead, sizeof lead, "ev_once failed: ");
  }
  const bool not_built = failure == cause::no_backend && errnum == ENOTSUP;
  return snprintf(text, size, "%s%s (%.80s)", lead, explain(failure),
                  not_built ? "not built into this library" : strerror(errnum));
}

void announce(struct ev_loop* owner, const error_record& error) {
  const int saved_errno = errno;
  char text[longest_sentence_bytes];
  describe(error, text, sizeof text);
  const evx_error_cb hook = error_hook.load();
  if (hook) hook(owner, error.watcher, error.note.errnum, text);
  // Programs try backends one by one, so a NULL loop is an answer and not an event.
  if (owner || error.note.failure != cause::no_backend) {
    if (aborts_on_error()) sys::abort_with("", text);
    if (!hook) sys::warn(text);
  }
  errno = saved_errno;
}

void set_error_hook(evx_error_cb hook) { error_hook = hook; }

void announce_creation_error(cause failure, int errnum, unsigned backends) {
  const error_record error{note_of(kind::unknown, failure, errnum), static_cast<int>(backends),
                           nullptr};
  {
    const sys::process_lock lock;
    creation_error = error;
  }
  announce(nullptr, error);
  errno = errnum;
}

error_record last_creation_error() {
  const sys::process_lock lock;
  return creation_error;
}

void set_syserr_hook(syserr_hook hook) { syserr_callback = hook; }

bool call_syserr_hook(const char* message, int errnum) {
  const syserr_hook hook = syserr_callback.load();
  if (!hook) return false;
  errno = errnum;
  hook(message);
  return true;
}

}  // namespace evloom::core
