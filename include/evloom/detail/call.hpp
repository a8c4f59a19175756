#pragma once

#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace evloom::detail {

// A function and its arguments, copied as std::thread copies them, to be called once.
template <class Function, class... Arguments>
class call {
 public:
  template <class F, class... A>
  call(std::in_place_t, F&& function, A&&... arguments)
      : function_(std::forward<F>(function)), arguments_(std::forward<A>(arguments)...) {}

  template <class... Leading>
  decltype(auto) operator()(Leading&... leading) {
    static_assert(std::is_invocable_v<Function&, Leading&..., Arguments...>,
                  "evloom: pass a function and then its arguments, as in spawn(f, x), not "
                  "spawn(f(x)). Arguments are copied: wrap a reference in std::ref.");
    return std::apply(
        [&](Arguments&&... arguments) -> decltype(auto) {
          return std::invoke(function_, leading..., std::forward<Arguments>(arguments)...);
        },
        std::move(arguments_));
  }

  // For several threads at once: nothing is moved or changed.
  template <class Leading>
  decltype(auto) call_shared(Leading leading) const {
    return std::apply(
        [&](auto&... arguments) -> decltype(auto) {
          return std::invoke(function_, leading, arguments...);
        },
        arguments_);
  }

 private:
  [[no_unique_address]] Function function_;
  [[no_unique_address]] std::tuple<Arguments...> arguments_;
};

// Checked first, so that the cause leads the compiler's report.
template <class... Arguments>
constexpr bool can_store() {
  constexpr bool all = (std::is_constructible_v<std::decay_t<Arguments>, Arguments> && ...);
  static_assert(all,
                "evloom: an argument that cannot be copied, such as a connection, needs "
                "std::move(name) to hand it over or std::ref(name) to share it.");
  return all;
}

template <class Function, class... Arguments>
using call_for = call<std::decay_t<Function>, std::unwrap_ref_decay_t<Arguments>...>;

// g++ 12 destroys the members of a temporary closure or aggregate in a co_await expression twice.
// No overload can tell such a temporary from std::move(name), so both are refused.
template <class Argument>
constexpr void refuse_owning_temporary() {
  if constexpr (!std::is_reference_v<Argument> && !std::is_trivially_destructible_v<Argument>) {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ <= 12
    static_assert(!std::is_aggregate_v<Argument>,
                  "evloom: g++ 12 would destroy this struct's members twice. Give the struct a "
                  "constructor, or name the object and pass it without std::move.");
#endif
  }
}

// Closures with captures are the callables that cannot be assigned.
template <class Function, class... Arguments>
constexpr void refuse_owning_temporaries() {
  static_assert(std::is_reference_v<Function> || std::is_trivially_destructible_v<Function> ||
                    std::is_move_assignable_v<Function>,
                "evloom: a temporary lambda must not own its captures here. Capture by reference, "
                "pass the objects as arguments, or name the lambda first.");
  (refuse_owning_temporary<Arguments>(), ...);
}

}  // namespace evloom::detail
