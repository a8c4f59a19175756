#include "core/watchers/once.hpp"

#include "core/kernel/loop.hpp"

namespace evloom::core {

struct once_request {
  ev_io io;
  ev_timer timer;
  once_callback callback;
  void* arg;
  once_request* next;
  once_request* next_unused;
};

namespace {

void on_once_event(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  auto* request = static_cast<once_request*>(watcher->data);
  revents |=
      owner->pending.withdraw(base(&request->io)) | owner->pending.withdraw(base(&request->timer));
  stop(*owner, &request->io);
  stop(*owner, &request->timer);
  request->next_unused = owner->onces.unused;
  owner->onces.unused = request;
  request->callback(revents, request->arg);
}

void on_once_refusal(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  owner->onces.refusal_callback(revents, watcher->data);
}

void refuse_once(loop& owner, once_callback callback, void* arg) {
  once_pool& pool = owner.onces;
  if (pool.refusal.pending) {
    report(owner, nullptr, {kind::unknown, cause::no_memory, ENOMEM});
    return callback(EV_ERROR, arg);
  }
  pool.refusal = {0, 0, 0, arg, on_once_refusal};
  pool.refusal_callback = callback;
  fail(owner, &pool.refusal, kind::unknown, cause::no_memory, ENOMEM);
}

}  // namespace

once_pool::~once_pool() {
  while (once_request* request = all) {
    all = request->next;
    sys::destroy(request);
  }
}

void start_once(loop& owner, int fd, int events, double timeout, once_callback callback,
                void* arg) {
  once_pool& pool = owner.onces;
  once_request* request = pool.unused;
  if (request) {
    pool.unused = request->next_unused;
  } else {
    request = sys::create<once_request>();
    if (!request) return refuse_once(owner, callback, arg);
    request->next = pool.all;
    pool.all = request;
  }
  request->callback = callback;
  request->arg = arg;
  *base(&request->io) = *base(&request->timer) = {0, 0, 0, request, on_once_event};
  ev_io_set(&request->io, fd, events);
  ev_timer_set(&request->timer, timeout, 0);
  if (fd >= 0) start(owner, &request->io);
  // NaN is not negative, and fails the timer's start.
  if (!(timeout < 0)) start(owner, &request->timer);
  if (fd < 0 && timeout < 0)
    fail(owner, base(&request->timer), kind::unknown, cause::nothing_to_wait_for, EINVAL);
}

once_callback once_callback_of(ev_watcher* watcher) {
  return watcher->cb == on_once_event ? static_cast<once_request*>(watcher->data)->callback
                                      : nullptr;
}

}  // namespace evloom::core
