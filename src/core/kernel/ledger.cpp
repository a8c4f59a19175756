#include "core/kernel/ledger.hpp"

#include <cerrno>

namespace evloom::core {

void ledger::report(ev_watcher* watcher, event_note note) {
  last_error_ = record_error(watcher, note);
  ++error_count_;
  announce(handle_, last_error_);
}

void ledger::fail(ev_watcher* watcher, kind type, cause failure, int errnum) {
  debug_require(failure != cause::none, "a failure has a cause");
  const event_note note = note_of(type, failure, errnum);
  // From outside the loop the error can be delivered by the next drain, whoever makes it.
  const bool held = run_.may_be_in_callback() || outer_.embed_it();
  pending_.requeue(watcher, EV_ERROR | (type == kind::io ? EV_READ | EV_WRITE : 0), note, held);
  outer_.alert();
  if (is_hidden(watcher)) {
    hidden_errno_ = errnum;
  } else {
    report(watcher, note);
  }
}

void ledger::deliver_refusal(struct ev_loop* /*handle*/, ev_watcher* carrier, int revents) {
  enclosing<refusal>(carrier, offsetof(refusal, carrier))->callback(revents, own_data(carrier));
}

void ledger::fail_request(request_callback callback, void* arg) {
  if (refusal_.carrier.pending) {
    report(nullptr, {kind::unknown, cause::no_memory, ENOMEM});
    return callback(EV_ERROR, arg);
  }
  init_own(&refusal_.carrier, own_callback<deliver_refusal>, arg);
  refusal_.callback = callback;
  fail(&refusal_.carrier, kind::unknown, cause::no_memory, ENOMEM);
}

void ledger::note_error_delivery(ev_watcher* watcher, event_note note) {
  delivered_error_ = true;
  // The program can feed EV_ERROR itself.
  if (note.failure == cause::none) return;
  if (is_hidden(watcher)) {
    hidden_errno_ = note.errnum;
  } else {
    last_error_ = record_error(watcher, note);
  }
}

}  // namespace evloom::core
