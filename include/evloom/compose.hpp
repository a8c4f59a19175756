// Running operations side by side, and protecting them from cancellation.
#pragma once

#include <array>
#include <optional>
#include <tuple>
#include <utility>

#include "evloom/detail/operation.hpp"
#include "evloom/result.hpp"

namespace evloom {
namespace detail {

class EVLOOM_API group_base : public fallible {
 public:
  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;

 protected:
  explicit group_base(bool needs_all) noexcept : needs_all_(needs_all) {}
  group_base(group_base&&) noexcept = default;
  ~group_base() = default;

 private:
  void note_end(operation& child) noexcept;
  phase outcome() const noexcept;

  unsigned unfinished_ = 0;
  bool needs_all_;
  bool decided_ = false;
  bool any_cancelled_ = false;
};

template <bool NeedsAll, class... Operations>
class [[nodiscard]] group final : public group_base {
  template <class Operation>
  using element =
      std::conditional_t<NeedsAll, stored_value<Operation>, std::optional<stored_value<Operation>>>;

 public:
  using value_type = std::tuple<element<Operations>...>;

  explicit group(Operations&&... children)
      : group_base(NeedsAll), children_(std::move(children)...) {}

  value_type take_result() {
    rethrow_failure();
    return std::apply([](auto&... child) { return value_type{take_element(child)...}; }, children_);
  }

  operation* next_child(operation* previous) noexcept override {
    const auto all = std::apply(
        [](auto&... child) {
          return std::array<operation*, sizeof...(child) + 2>{nullptr, &child..., nullptr};
        },
        children_);
    std::size_t index = 0;
    while (all[index] != previous) ++index;
    return all[index + 1];
  }

 private:
  template <class Operation>
  static element<Operation> take_element(Operation& child) {
    if constexpr (!NeedsAll) {
      if (!is_done(child)) return std::nullopt;
    }
    return take_stored(child);
  }

  std::tuple<Operations...> children_;
};

// An object, so that argument-dependent lookup never prefers std::any_of or std::all_of.
template <bool NeedsAll>
struct group_maker {
  template <awaitable First, awaitable... Rest>
  [[nodiscard]] auto operator()(First first, Rest... rest) const {
    return group<NeedsAll, First, Rest...>(std::move(first), std::move(rest)...);
  }
};

// Runs an optional body, and then a shielded ending.
class EVLOOM_API protection_base : public fallible {
 public:
  phase on_start() noexcept override;
  bool on_cancel() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  operation* next_child(operation* previous) noexcept override;
  std::string label() const override;

 protected:
  protection_base() noexcept { always_starts = true; }
  protection_base(protection_base&&) noexcept = default;
  ~protection_base() = default;

  virtual operation* body() noexcept { return nullptr; }
  virtual operation& ending() noexcept = 0;

 private:
  phase start_ending() noexcept;
  phase outcome() noexcept;

  bool has_body_ = false;
  bool in_ending_ = false;
};

template <class Operation>
class [[nodiscard]] shielded_operation final : public protection_base {
 public:
  using value_type = typename Operation::value_type;
  explicit shielded_operation(Operation&& inner) : inner_(std::move(inner)) {}

  value_type take_result() {
    rethrow_failure();
    return inner_.take_result();
  }

 private:
  operation& ending() noexcept override { return inner_; }

  Operation inner_;
};

template <class Body, class Cleanup>
class [[nodiscard]] cleaned_operation final : public protection_base {
 public:
  using value_type = typename Body::value_type;
  cleaned_operation(Body&& body, Cleanup&& cleanup)
      : body_(std::move(body)), cleanup_(std::move(cleanup)) {}

  value_type take_result() {
    rethrow_failure();
    if constexpr (is_result<value_type> && is_result<typename Cleanup::value_type>) {
      value_type outcome = body_.take_result();
      const std::error_code error = cleanup_.take_result().error();
      if (outcome && error) return error;
      return outcome;
    } else {
      return body_.take_result();
    }
  }

 private:
  operation* body() noexcept override { return &body_; }
  operation& ending() noexcept override { return cleanup_; }

  Body body_;
  Cleanup cleanup_;
};

}  // namespace detail

// any_of(a, b, ...) starts its operations in order until one ends, cancels the others and waits for
// them. It gives a tuple of optionals, of which several are set if several finished.
inline constexpr detail::group_maker<false> any_of;

// all_of(a, b, ...) gives a tuple of every result. An exception cancels the others. If it is
// cancelled, the results that it has gathered are destroyed, as a task's locals are.
inline constexpr detail::group_maker<true> all_of;

// Runs an operation to its end, even in a task that is being cancelled.
template <awaitable Operation>
[[nodiscard]] auto shield(Operation operation) {
  return detail::shielded_operation<Operation>(std::move(operation));
}

// Runs `body`, and then `cleanup` under a shield, whether body finished, threw or was cancelled.
// It gives what body gives. An error from cleanup takes the place of a successful `result`; any
// other value from cleanup is dropped.
template <awaitable Body, awaitable Cleanup>
[[nodiscard]] auto with_cleanup(Body body, Cleanup cleanup) {
  return detail::cleaned_operation<Body, Cleanup>(std::move(body), std::move(cleanup));
}

}  // namespace evloom
