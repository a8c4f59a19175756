#pragma once

#include <ev.h>

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "evloom/detail/link.hpp"
#include "evloom/loop.hpp"

namespace evloom::detail {

// Something that refers to a loop and may outlive it.
class EVLOOM_API resident : public link {
 public:
  // The loop still exists, and has already dropped this from its list.
  virtual void on_loop_end(bool destroys_native) noexcept = 0;

 protected:
  resident() noexcept = default;
  ~resident() = default;
};

class EVLOOM_API watcher : private resident {
 public:
  watcher(const watcher&) = delete;
  watcher& operator=(const watcher&) = delete;

  // Does nothing if the watcher is active, or if its loop is gone.
  void start() noexcept;
  // Also withdraws an event that is pending.
  void stop() noexcept;
  bool active() const noexcept { return native_->active != 0; }
  // From -2 to 2; higher runs first. An active watcher is stopped and started again.
  void set_priority(int priority) noexcept;

 protected:
  static constexpr std::size_t closure_size = 64;

  // `type` is EV_IO or the like, or 0 for a watcher that never looks outside its loop.
  watcher(loop& owner, void* native, int type) noexcept;
  ~watcher();

  // A callback may take the one argument that Self::argument gives, or none.
  template <class Self, class Callback>
  void store(Callback callback) noexcept {
    static_assert(alignof(Callback) <= alignof(void*) * 2, "evloom: the captures are over-aligned");
    static_assert(sizeof(Callback) <= closure_size,
                  "evloom: a watcher holds at most 64 bytes of captures. Capture one pointer to "
                  "an object that holds the rest.");
    static_assert(std::is_nothrow_move_constructible_v<Callback>,
                  "evloom: a callback must move without throwing. A copy of a const object does "
                  "not: capture it as [name = name].");
    new (closure_) Callback(std::move(callback));
    auto* const native = static_cast<Self*>(this)->native();
    native->cb = on_event<std::remove_pointer_t<decltype(+native)>, Callback>;
    relocate_ = [](void* from, void* to) noexcept {
      auto* source = std::launder(static_cast<Callback*>(from));
      if (to != nullptr) new (to) Callback(std::move(*source));
      source->~Callback();
    };
    invoke_ = [](void* closure, watcher& self, int events) {
      auto& function = *std::launder(static_cast<Callback*>(closure));
      [[maybe_unused]] auto argument = static_cast<Self&>(self).argument(events);
      if constexpr (std::is_invocable_v<Callback&>) {
        static_assert(!awaitable<std::invoke_result_t<Callback&>>,
                      "evloom: a callback cannot be a task. Call loop.spawn in it.");
        function();
      } else {
        static_assert(!awaitable<decltype(function(argument))>,
                      "evloom: a callback cannot be a task. Call loop.spawn in it.");
        function(argument);
      }
    };
  }

  nothing argument(int /*events*/) const noexcept { return {}; }

  // Callback is there for the symbol, by which profilers and the evloom command name a watcher.
  template <class Native, class Callback = void>
  static void on_event(struct ev_loop*, Native* native, int events) {
    static_cast<watcher*>(native->data)->fire(events);
  }

  virtual void start_native() noexcept = 0;
  virtual void stop_native() noexcept = 0;
  void on_loop_end(bool destroys_native) noexcept override;

  // Null once the loop is gone.
  struct ev_loop* loop_;
  loop_parts* host_;

 private:
  struct call_in_progress;
  void fire(int events);

  ev_watcher* native_;
  int type_;
  call_in_progress* call_ = nullptr;
  void (*invoke_)(void* closure, watcher& self, int events) = nullptr;
  // Destroys if `to` is null.
  void (*relocate_)(void* from, void* to) noexcept = nullptr;
  alignas(alignof(void*) * 2) std::byte closure_[closure_size];
};

template <class Native>
inline constexpr int outward_type = 0;
template <>
inline constexpr int outward_type<ev_io> = EV_IO;
template <>
inline constexpr int outward_type<ev_signal> = EV_SIGNAL;
template <>
inline constexpr int outward_type<ev_child> = EV_CHILD;
template <>
inline constexpr int outward_type<ev_stat> = EV_STAT;
template <>
inline constexpr int outward_type<ev_embed> = EV_EMBED;

template <class Native, auto Start, auto Stop>
class watcher_of : public watcher {
 public:
  // The libev watcher inside. Its `data` and its callback are taken.
  Native* native() noexcept { return &native_watcher_; }

 protected:
  explicit watcher_of(loop& owner) noexcept
      : watcher(owner, &native_watcher_, outward_type<Native>) {
    native_watcher_.data = static_cast<watcher*>(this);
  }
  ~watcher_of() {
    if (loop_ != nullptr) Stop(loop_, &native_watcher_);
  }

  void start_native() noexcept override { Start(loop_, &native_watcher_); }
  void stop_native() noexcept override { Stop(loop_, &native_watcher_); }

  Native native_watcher_{};
};

// A watcher that has nothing to set.
template <class Native, auto Start, auto Stop>
class plain_watcher : public watcher_of<Native, Start, Stop> {
 public:
  template <class Callback>
  [[nodiscard]] plain_watcher(loop& owner, Callback callback)
      : watcher_of<Native, Start, Stop>(owner) {
    this->template store<plain_watcher>(std::move(callback));
    Start(this->loop_, this->native());
  }

 private:
  friend watcher;
};

}  // namespace evloom::detail
