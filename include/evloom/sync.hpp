// Events and semaphores. Waiters are served in order, and never run inside the call that wakes
// them.
#pragma once

#include <optional>
#include <utility>

#include "evloom/detail/waiter.hpp"

namespace evloom {
namespace detail {

struct permit_record;

template <class Lock>
class basic_event {
  class wait_operation final : public waiter<Lock> {
   public:
    explicit wait_operation(basic_event& event) noexcept
        : waiter<Lock>(&event.lock_), event_(&event) {}

   private:
    void start() noexcept override {
      const typename Lock::guard held(&event_->lock_);
      if (event_->set_) return this->finish();
      this->wait_in(event_->waiters_);
    }

    std::string describe() const override {
      return Lock::shared ? "shared_event.wait" : "event.wait";
    }

    basic_event* event_;
  };

 public:
  basic_event() noexcept = default;
  basic_event(const basic_event&) = delete;
  basic_event& operator=(const basic_event&) = delete;

  // Wakes every waiter, and lets later ones through until reset.
  void set() noexcept {
    const typename Lock::guard held(&lock_);
    set_ = true;
    wake_all<Lock>(waiters_);
  }

  void reset() noexcept {
    const typename Lock::guard held(&lock_);
    set_ = false;
  }

  bool is_set() const noexcept {
    const typename Lock::guard held(&lock_);
    return set_;
  }

  [[nodiscard]] auto wait() noexcept { return wait_operation(*this); }

 private:
  link waiters_;
  bool set_ = false;
  mutable Lock lock_;
};

}  // namespace detail

// A flag that tasks of one loop can wait for.
class event : public detail::basic_event<detail::no_lock> {};

// The same for any threads and loops. It must outlive every use.
class shared_event : public detail::basic_event<detail::thread_lock> {};

// Limits how many tasks of one loop do something at once. It must outlive its permits.
class EVLOOM_API semaphore {
 public:
  // Goes back to the semaphore when it is destroyed.
  class [[nodiscard]] permit {
   public:
    permit() noexcept = default;
    permit(permit&& other) noexcept
        : source_(std::exchange(other.source_, nullptr)),
          record_(std::exchange(other.record_, nullptr)) {
      note_place();
    }
    permit& operator=(permit other) noexcept {
      std::swap(source_, other.source_);
      std::swap(record_, other.record_);
      note_place();
      return *this;
    }
    ~permit() { release(); }

    void release() noexcept {
      if (source_ != nullptr) give_back();
    }

   private:
    friend semaphore;
    permit(semaphore& source, const detail::operation* taker) noexcept;
    void note_place() const noexcept {
      if (record_ != nullptr) move_record();
    }
    void move_record() const noexcept;
    void give_back() noexcept;

    semaphore* source_ = nullptr;
    // Only under the evloom command, which shows who holds a permit.
    detail::permit_record* record_ = nullptr;
  };

 private:
  class EVLOOM_API acquire_operation final : public detail::waiter<detail::no_lock> {
   public:
    using value_type = permit;
    explicit acquire_operation(semaphore& source) noexcept : source_(&source) {}
    permit take_result() noexcept { return std::move(granted); }

    permit granted;

   private:
    void start() noexcept override;
    std::string describe() const override;
    void add_facts(detail::operation_facts& facts) const noexcept override;

    semaphore* source_;
  };

 public:
  explicit semaphore(std::size_t permits) noexcept : available_(permits) {}
  semaphore(const semaphore&) = delete;
  semaphore& operator=(const semaphore&) = delete;

  // Gives a permit. If it is cancelled, it has taken none.
  [[nodiscard]] auto acquire() noexcept { return acquire_operation(*this); }
  [[nodiscard]] std::optional<permit> try_acquire() noexcept;
  std::size_t available() const noexcept { return available_; }

 private:
  void take_back() noexcept;

  detail::link waiters_;
  detail::link records_;
  std::size_t available_;
};

}  // namespace evloom
