// Scopes own tasks whose number is known only at run time.
#pragma once

#include <memory>

#include "evloom/detail/call.hpp"
#include "evloom/detail/waiter.hpp"

namespace evloom {

class scope;

namespace detail {

// Holds a spawned operation, together with the function and arguments that it may refer to.
class EVLOOM_API scope_child : public fallible, public link {
 public:
  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* child, std::size_t size) noexcept { free_frame(child, size); }
  virtual ~scope_child() = default;

  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;
  void add_facts(operation_facts& facts) const noexcept override;
};

template <class Call, class... Leading>
class spawned : public scope_child {
  using inner_type = decltype(std::declval<Call&>()(std::declval<Leading&>()...));
  static_assert(awaitable_of<inner_type, void>,
                "evloom: the function must return task<>, since nobody would receive its result");

 public:
  explicit spawned(Call&& call, Leading&... leading)
      : call_(std::move(call)), inner_(call_(leading...)) {}

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr ? &inner_ : nullptr;
  }

 private:
  [[no_unique_address]] Call call_;
  inner_type inner_;
};

class EVLOOM_API scope_base : public fallible {
 public:
  phase on_child_end(operation& child) noexcept override;
  operation* next_child(operation* previous) noexcept override;
  std::string label() const override;

  // These two take ownership.
  void add(scope_child* child) noexcept;
  void add_body(scope_child* body) noexcept;
  void cancel_children() noexcept;

  // Without the body.
  std::size_t child_count = 0;
  link joiners;
  std::function<void(std::exception_ptr)> report_failure;

 protected:
  scope_base() noexcept = default;
  scope_base(scope_base&&) noexcept = default;
  ~scope_base() = default;

 private:
  void enrol(scope_child& child) noexcept;
  void take_failure(scope_child& ended) noexcept;

  link children_;
  // Outlives the children, which may refer to its captures.
  scope_child* body_ = nullptr;
  bool cancelled_itself_ = false;
};

class EVLOOM_API join_operation final : public waiter<no_lock> {
 public:
  explicit join_operation(scope_base& joined) noexcept : joined_(&joined) {}

 private:
  void start() noexcept override;
  std::string describe() const override;

  scope_base* joined_;
};

// What a spawned task shares with its handles.
struct task_record {
  // Null once the task has ended.
  operation* running = nullptr;
  link joiners;
};

template <class Call>
class spawned_with_record final : public spawned<Call> {
 public:
  spawned_with_record(Call&& call, std::shared_ptr<task_record> record)
      : spawned<Call>(std::move(call)), record_(std::move(record)) {
    record_->running = this;
  }
  ~spawned_with_record() override {
    record_->running = nullptr;
    wake_all<no_lock>(record_->joiners);
  }

 private:
  std::shared_ptr<task_record> record_;
};

class EVLOOM_API task_join final : public waiter<no_lock> {
 public:
  explicit task_join(std::shared_ptr<task_record> record) noexcept : record_(std::move(record)) {}

 private:
  void start() noexcept override;
  std::string describe() const override;

  std::shared_ptr<task_record> record_;
};

template <class Function, class... Arguments>
scope_child* make_child(Function&& function, Arguments&&... arguments) {
  if constexpr (can_store<Function, Arguments...>()) {
    using stored = call_for<Function, Arguments...>;
    return new spawned<stored>(stored(std::in_place, std::forward<Function>(function),
                                      std::forward<Arguments>(arguments)...));
  } else {
    return nullptr;
  }
}

template <class Call>
class scope_operation;

}  // namespace detail

// Made by with_scope. An exception in one of its tasks cancels the others and the body, and then
// leaves with_scope.
class scope {
 public:
  // Refers to one spawned task, and may outlive it. Dropping it leaves the task running.
  class handle {
   public:
    handle() noexcept = default;

    // Cancels this task alone. It does nothing once the task has ended.
    void cancel() const noexcept {
      if (running()) record_->running->request_cancel();
    }
    bool running() const noexcept { return record_ != nullptr && record_->running != nullptr; }
    // Waits until the task has ended, in whatever way.
    [[nodiscard]] auto join() const noexcept { return detail::task_join(record_); }

   private:
    friend scope;
    std::shared_ptr<detail::task_record> record_;
  };

  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;

  // Runs function(arguments...) as a task, once the caller has suspended. The function and the
  // arguments are copied and kept until the task ends; std::ref passes a reference.
  template <class Function, class... Arguments>
  void spawn(Function&& function, Arguments&&... arguments) {
    base_->add(detail::make_child(std::forward<Function>(function),
                                  std::forward<Arguments>(arguments)...));
  }

  // The same, for a task that is to be cancelled or waited for by itself.
  template <class Function, class... Arguments>
  [[nodiscard]] handle spawn_with_handle(Function&& function, Arguments&&... arguments) {
    handle made;
    if constexpr (detail::can_store<Function, Arguments...>()) {
      using stored = detail::call_for<Function, Arguments...>;
      made.record_ = std::make_shared<detail::task_record>();
      base_->add(new detail::spawned_with_record<stored>(
          stored(std::in_place, std::forward<Function>(function),
                 std::forward<Arguments>(arguments)...),
          made.record_));
    }
    return made;
  }

  // From now on a spawned task's exception goes to `report`, and the others go on. What the body
  // or `report` itself throws still ends the scope.
  void on_failure(std::function<void(std::exception_ptr)> report) noexcept {
    base_->report_failure = std::move(report);
  }

  // Waits, in the body, until no spawned task is left. Cancelling the wait leaves them running.
  [[nodiscard]] auto join() noexcept { return detail::join_operation(*base_); }

  // Cancels the body and every task, present and future. with_scope then returns normally.
  void cancel() noexcept { base_->cancel_children(); }

  // The number of spawned tasks that have not ended.
  std::size_t size() const noexcept { return base_->child_count; }

 private:
  template <class Call>
  friend class detail::scope_operation;
  explicit scope(detail::scope_base& base) noexcept : base_(&base) {}

  detail::scope_base* base_;
};

namespace detail {

template <class Call>
class [[nodiscard]] scope_operation final : public scope_base {
 public:
  using value_type = void;
  explicit scope_operation(Call&& body) : body_call_(std::move(body)) {}
  scope_operation(scope_operation&& other) noexcept(std::is_nothrow_move_constructible_v<Call>)
      : body_call_(std::move(other.body_call_)) {}

  void take_result() const { rethrow_failure(); }

  phase on_start() noexcept override {
    try {
      add_body(new spawned<Call, scope>(std::move(body_call_), handle_));
      return phase::running;
    } catch (...) {
      add_failure(std::current_exception());
      return phase::failed;
    }
  }

 private:
  Call body_call_;
  scope handle_{*this};
};

// Puts the object before the scope.
template <class Member>
class member_body {
 public:
  explicit member_body(Member member) noexcept : member_(member) {}

  template <class Object, class... Arguments>
  std::invoke_result_t<Member, Object, scope&, Arguments...> operator()(
      scope& tasks, Object&& object, Arguments&&... arguments) const {
    return std::invoke(member_, std::forward<Object>(object), tasks,
                       std::forward<Arguments>(arguments)...);
  }

 private:
  Member member_;
};

}  // namespace detail

// Runs body(scope, arguments...) as a task, and ends when it and all that it spawned have ended.
// The body's locals die when it ends, so what the tasks share belongs outside it. A member function
// is called as object->body(scope, arguments...), where the object is the first argument.
template <class Function, class... Arguments>
[[nodiscard]] auto with_scope(Function&& body, Arguments&&... arguments) {
  detail::refuse_owning_temporaries<Function, Arguments...>();
  static_assert(detail::can_store<Function, Arguments...>());
  using callable = std::conditional_t<std::is_member_function_pointer_v<std::decay_t<Function>>,
                                      detail::member_body<std::decay_t<Function>>, Function>;
  using stored = detail::call_for<callable, Arguments...>;
  return detail::scope_operation<stored>(
      stored(std::in_place, std::forward<Function>(body), std::forward<Arguments>(arguments)...));
}

}  // namespace evloom
