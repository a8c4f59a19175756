#include "core/watchers/once.hpp"

#include "core/watchers/timer.hpp"

namespace evloom::core {
namespace {

struct once_request {
  ev_io io;
  ev_timer timer;
  request_callback callback;
  void* arg;
  once_request* next;
  once_request* next_unused;
};

void on_once_event(struct ev_loop* owner, ev_watcher* watcher, int revents);

// Requests are reused, and freed with the loop.
class once_pool final : public extension {
 public:
  static constexpr kind type = kind::unknown;
  using extension::extension;

  // Null for want of memory.
  once_request* take() {
    if (unused_) return std::exchange(unused_, unused_->next_unused);
    auto* request = sys::create<once_request>();
    if (request) request->next = std::exchange(all_, request);
    return request;
  }

  void give_back(once_request* request) { request->next_unused = std::exchange(unused_, request); }

 private:
  void destroy() override {
    while (all_) sys::destroy(std::exchange(all_, all_->next));
    sys::destroy(this);
  }

  any_function callback_behind(const ev_watcher* watcher) override {
    if (watcher->cb != own_callback<on_once_event>) return nullptr;
    return reinterpret_cast<any_function>(static_cast<once_request*>(own_data(watcher))->callback);
  }

  once_request* all_ = nullptr;
  once_request* unused_ = nullptr;
};

void on_once_event(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  auto* request = static_cast<once_request*>(own_data(watcher));
  revents |=
      owner->pending.withdraw(base(&request->io)) | owner->pending.withdraw(base(&request->timer));
  stop(*owner, &request->io);
  stop(*owner, &request->timer);
  owner->extensions.find<once_pool>()->give_back(request);
  request->callback(revents, request->arg);
}

}  // namespace

void start_once(loop& owner, int fd, int events, double timeout, request_callback callback,
                void* arg) {
  auto* pool = owner.extensions.obtain<once_pool>(owner);
  once_request* request = pool ? pool->take() : nullptr;
  if (!request) return owner.ledger.fail_request(callback, arg);
  request->callback = callback;
  request->arg = arg;
  init_own(base(&request->io), own_callback<on_once_event>, request);
  init_own(base(&request->timer), own_callback<on_once_event>, request);
  ev_io_set(&request->io, fd, events);
  ev_timer_set(&request->timer, timeout, 0);
  if (fd >= 0) start(owner, &request->io);
  // NaN is not negative, and fails the timer's start.
  if (!(timeout < 0)) start(owner, &request->timer);
  if (fd < 0 && timeout < 0)
    owner.ledger.fail(base(&request->timer), kind::unknown, cause::nothing_to_wait_for, EINVAL);
}

}  // namespace evloom::core
