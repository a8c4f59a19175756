// Awaiting other libraries: those that call back, and those with coroutine types of their own.
#pragma once

#include <atomic>
#include <coroutine>
#include <memory>
#include <stdexcept>

#include "evloom/detail/call.hpp"
#include "evloom/lowlevel/operation.hpp"

namespace evloom {
namespace lowlevel {
template <class T = void>
class completion;
}

namespace detail {

template <class T>
class callback_target : public lowlevel::operation<T> {
 public:
  callback_target() noexcept = default;
  callback_target(callback_target&&) noexcept {}

  using lowlevel::operation<T>::fail;
  using lowlevel::operation<T>::finish;

  // No answer will come.
  void give_up() noexcept {
    if (unwanted_) return this->finish_cancelled();
    try {
      throw std::logic_error("evloom: a completion was dropped without being called");
    } catch (...) {
      fail(std::current_exception());
    }
  }

 protected:
  ~callback_target() = default;
  void note_unwanted() noexcept { unwanted_ = true; }

 private:
  std::atomic<bool> unwanted_ = false;
};

// Shared by the copies of a completion. Whoever takes the target ends the operation.
template <class T>
class callback_claim {
 public:
  callback_claim() noexcept = default;
  callback_claim(const callback_claim&) = delete;
  callback_claim& operator=(const callback_claim&) = delete;
  ~callback_claim() {
    if (callback_target<T>* const unanswered = take()) unanswered->give_up();
  }

  void offer(callback_target<T>& target) noexcept { target_ = &target; }
  bool is_open() const noexcept { return target_ != nullptr; }
  callback_target<T>* take() noexcept { return target_.exchange(nullptr); }

 private:
  std::atomic<callback_target<T>*> target_ = nullptr;
};

}  // namespace detail

// Ends a from_callback. It may be copied, and used on any thread; only the first call counts.
// Destroying the last copy uncalled confirms a cancellation, and otherwise throws logic_error.
template <class T>
class lowlevel::completion {
 public:
  explicit completion(std::shared_ptr<detail::callback_claim<T>> claim) noexcept
      : claim_(std::move(claim)) {}

  void operator()(detail::non_void<T> value) const noexcept requires(!std::is_void_v<T>) {
    if (auto* const target = take()) target->finish(std::move(value));
  }
  void operator()() const noexcept requires std::is_void_v<T> {
    if (auto* const target = take()) target->finish();
  }
  void fail(std::exception_ptr thrown) const noexcept {
    if (auto* const target = take()) target->fail(std::move(thrown));
  }
  // As destroying the last copy.
  void drop() const noexcept {
    if (auto* const target = take()) target->give_up();
  }

 private:
  detail::callback_target<T>* take() const noexcept { return claim_ ? claim_->take() : nullptr; }

  std::shared_ptr<detail::callback_claim<T>> claim_;
};

namespace detail {

template <class T, class Begin>
class [[nodiscard]] callback_operation final : public callback_target<T> {
  using stopper = std::invoke_result_t<Begin&, lowlevel::completion<T>>;
  static_assert(std::is_void_v<stopper> || std::is_invocable_v<non_void<stopper>&>,
                "evloom: from_callback's function returns nothing, or a function that cancels");

 public:
  explicit callback_operation(Begin begin) : begin_(std::move(begin)) {}
  callback_operation(callback_operation&& other) noexcept(
      std::is_nothrow_move_constructible_v<Begin>)
      : begin_(std::move(other.begin_)) {}

 private:
  void start() override {
    const auto claim = std::make_shared<callback_claim<T>>();
    claim_ = claim;
    this->expect_other_thread();
    claim->offer(*this);
    const lowlevel::completion<T> done(claim);
    try {
      if constexpr (std::is_void_v<stopper>) {
        begin_(lowlevel::completion<T>(done));
      } else {
        stop_.emplace(begin_(lowlevel::completion<T>(done)));
      }
    } catch (...) {
      done.fail(std::current_exception());
    }
  }

  void cancel() noexcept override {
    this->note_unwanted();
    if constexpr (!std::is_void_v<stopper>) {
      const auto claim = claim_.lock();
      if (claim && claim->is_open() && stop_) (*stop_)();
    }
  }

  std::string describe() const override { return "from_callback"; }

  Begin begin_;
  std::optional<non_void<stopper>> stop_;
  std::weak_ptr<callback_claim<T>> claim_;
};

template <class Foreign>
decltype(auto) awaiter_of(Foreign&& foreign) {
  if constexpr (requires { std::forward<Foreign>(foreign).operator co_await(); }) {
    return std::forward<Foreign>(foreign).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<Foreign>(foreign)); }) {
    return operator co_await(std::forward<Foreign>(foreign));
  } else {
    return std::forward<Foreign>(foreign);
  }
}

template <class Foreign>
using foreign_value =
    std::remove_cvref_t<decltype(detail::awaiter_of(std::declval<Foreign>()).await_resume())>;

// Starts at once and frees itself, on whichever thread the foreign awaiter resumes it.
struct free_coroutine {
  struct promise_type {
    free_coroutine get_return_object() const noexcept { return {}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_void() const noexcept {}
    void unhandled_exception() const noexcept { std::terminate(); }
  };
};

// `done` comes last, because the foreign awaiter may refer to the task that then goes on.
template <class Foreign, class T>
free_coroutine await_foreign(std::remove_reference_t<Foreign>& foreign,
                             lowlevel::completion<T> done) {
  std::optional<non_void<T>> value;
  std::exception_ptr thrown;
  try {
    auto&& awaiter = detail::awaiter_of(std::forward<Foreign>(foreign));
    if constexpr (std::is_void_v<T>) {
      co_await awaiter;
    } else {
      value.emplace(co_await awaiter);
    }
  } catch (...) {
    thrown = std::current_exception();
  }
  if (thrown) {
    done.fail(std::move(thrown));
  } else if constexpr (std::is_void_v<T>) {
    done();
  } else {
    done(std::move(*value));
  }
}

template <class Foreign, class Stop>
class foreign_starter {
 public:
  foreign_starter(Foreign&& foreign, Stop stop)
      : foreign_(std::forward<Foreign>(foreign)), stop_(std::move(stop)) {}

  auto operator()(lowlevel::completion<foreign_value<Foreign>> done) {
    await_foreign<Foreign>(foreign_, std::move(done));
    return std::ref(stop_);
  }

 private:
  Foreign foreign_;
  Stop stop_;
};

struct cannot_stop {
  void operator()() const noexcept {}
};

}  // namespace detail

namespace lowlevel {

// Calls begin(completion<T>) when it is awaited, and gives what the completion is called with.
// `begin` may return a function, which is called on the loop's thread to ask for an early end.
// A cancelled task still waits until the completion has been called or dropped.
template <class T = void, class Begin>
[[nodiscard]] auto from_callback(Begin&& begin) {
  detail::refuse_owning_temporaries<Begin>();
  return detail::callback_operation<T, std::decay_t<Begin>>(std::forward<Begin>(begin));
}

// Awaits another library's awaitable, which may resume on any thread; the task goes on in its own
// loop. A cancelled task calls `stop`, and still waits for the end. An lvalue is not copied.
template <class Foreign, class Stop = detail::cannot_stop>
[[nodiscard]] auto from_awaiter(Foreign&& foreign, Stop&& stop = {}) {
  detail::refuse_owning_temporaries<Stop, Foreign>();
  using starter = detail::foreign_starter<Foreign, std::decay_t<Stop>>;
  return detail::callback_operation<detail::foreign_value<Foreign>, starter>(
      starter(std::forward<Foreign>(foreign), std::forward<Stop>(stop)));
}

}  // namespace lowlevel
}  // namespace evloom
