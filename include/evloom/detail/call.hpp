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

template <class Function, class... Arguments>
using call_for = call<std::decay_t<Function>, std::unwrap_ref_decay_t<Arguments>...>;

// g++ 12 destroys the captures of a temporary closure in a co_await expression twice. Closures
// with captures are the callables that cannot be assigned.
template <class Function>
constexpr void refuse_owning_temporary() {
  static_assert(std::is_reference_v<Function> || std::is_trivially_destructible_v<Function> ||
                    std::is_move_assignable_v<Function>,
                "evloom: a temporary lambda must not own its captures here. Capture by reference, "
                "pass the objects as arguments, or name the lambda first.");
}

}  // namespace evloom::detail
