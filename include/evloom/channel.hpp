// Bounded queues between any number of senders and receivers.
#pragma once

#include <optional>
#include <vector>

#include "evloom/detail/call.hpp"
#include "evloom/detail/waiter.hpp"
#include "evloom/result.hpp"

namespace evloom {
namespace detail {

// Receivers wait only while the ring is empty, and senders only while it is full.
template <class T, class Lock>
class basic_channel {
  static_assert(std::is_nothrow_move_constructible_v<T>,
                "evloom: a message must move without throwing, or it could be lost on the way");
  using guard = typename Lock::guard;

  class send_operation final : public waiter<Lock> {
   public:
    using value_type = result<void>;
    send_operation(basic_channel& channel, T&& sent) noexcept
        : waiter<Lock>(&channel.lock_), message(std::move(sent)), channel_(&channel) {}
    std::string describe() const override { return "channel.send"; }

    void start() noexcept override {
      const guard held(&channel_->lock_);
      if (channel_->closed_) return this->finish();
      accepted = channel_->offer(message);
      if (accepted) return this->finish();
      this->wait_in(channel_->senders_);
    }

    value_type take_result() const noexcept { return accepted ? value_type() : errc::closed; }

    T message;
    bool accepted = false;

   private:
    basic_channel* channel_;
  };

  class receive_operation final : public waiter<Lock> {
   public:
    using value_type = result<T>;
    explicit receive_operation(basic_channel& channel) noexcept
        : waiter<Lock>(&channel.lock_), channel_(&channel) {}
    receive_operation(receive_operation&& other) noexcept : receive_operation(*other.channel_) {}
    std::string describe() const override { return "channel.receive"; }

    void start() noexcept override {
      const guard held(&channel_->lock_);
      if (channel_->take(message) || channel_->closed_) return this->finish();
      this->wait_in(channel_->receivers_);
    }

    value_type take_result() noexcept {
      if (!message) return errc::closed;
      return std::move(*message);
    }

    std::optional<T> message;

   private:
    basic_channel* channel_;
  };

 public:
  // Room for `capacity` messages is allocated now. With 0, a sender waits for a receiver.
  explicit basic_channel(std::size_t capacity) : ring_(capacity) {}
  basic_channel(const basic_channel&) = delete;
  basic_channel& operator=(const basic_channel&) = delete;
  ~basic_channel() { close(); }

  // Waits for room. Gives result<void>, with errc::closed. If it is cancelled, nothing was sent.
  [[nodiscard]] send_operation send(T&& message) noexcept {
    refuse_owning_temporary<T>();
    return send_operation(*this, std::move(message));
  }
  [[nodiscard]] send_operation send(const T& message) { return send_operation(*this, T(message)); }

  // Gives result<T>, with errc::closed once the channel is closed and empty. If it is cancelled,
  // nothing was taken.
  [[nodiscard]] auto receive() noexcept { return receive_operation(*this); }

  // Fails with errc::full or errc::closed, and then leaves `message` as it was.
  result<void> try_send(T&& message) noexcept {
    const guard held(&lock_);
    if (closed_) return errc::closed;
    return offer(message) ? result<void>() : errc::full;
  }
  result<void> try_send(const T& message) { return try_send(T(message)); }

  // Fails with errc::empty or errc::closed.
  result<T> try_receive() noexcept {
    std::optional<T> message;
    const guard held(&lock_);
    if (take(message)) return std::move(*message);
    return closed_ ? errc::closed : errc::empty;
  }

  // Refuses waiting and later senders. Messages that were accepted can still be received.
  void close() noexcept {
    const guard held(&lock_);
    closed_ = true;
    wake_all<Lock>(senders_);
    wake_all<Lock>(receivers_);
  }

  std::size_t size() const noexcept {
    const guard held(&lock_);
    return count_;
  }

 private:
  std::size_t wrap(std::size_t index) const noexcept {
    return index < ring_.size() ? index : index - ring_.size();
  }

  bool offer(T& message) noexcept {
    if (!receivers_.alone()) {
      auto* receiver = static_cast<receive_operation*>(receivers_.after());
      receiver->message.emplace(std::move(message));
      receiver->wake();
      return true;
    }
    if (count_ == ring_.size()) return false;
    ring_[wrap(first_ + count_++)].emplace(std::move(message));
    return true;
  }

  bool take(std::optional<T>& message) noexcept {
    const bool buffered = count_ != 0;
    if (buffered) {
      message.emplace(std::move(*ring_[first_]));
      ring_[first_].reset();
      first_ = wrap(first_ + 1);
      --count_;
    }
    if (senders_.alone()) return buffered;
    auto* sender = static_cast<send_operation*>(senders_.after());
    (buffered ? ring_[wrap(first_ + count_++)] : message).emplace(std::move(sender->message));
    sender->accepted = true;
    sender->wake();
    return true;
  }

  std::vector<std::optional<T>> ring_;
  std::size_t first_ = 0;
  std::size_t count_ = 0;
  link senders_;
  link receivers_;
  bool closed_ = false;
  mutable Lock lock_;
};

}  // namespace detail

// Between the tasks and watchers of one loop.
template <class T>
class channel : public detail::basic_channel<T, detail::no_lock> {
 public:
  using detail::basic_channel<T, detail::no_lock>::basic_channel;
};

// Between any threads and loops. It must outlive every use.
template <class T>
class shared_channel : public detail::basic_channel<T, detail::thread_lock> {
 public:
  using detail::basic_channel<T, detail::thread_lock>::basic_channel;
};

}  // namespace evloom
