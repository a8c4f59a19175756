// What every server does around its protocol: accepting, limits, idle clients and shutting down.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "evloom/detail/call.hpp"
#include "evloom/detail/link.hpp"
#include "evloom/detail/relay.hpp"
#include "evloom/time.hpp"

namespace evloom::detail {

class service;
class served_client;

class EVLOOM_API until_drain_base : public fallible, public link {
 public:
  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  std::string label() const override;

 protected:
  explicit until_drain_base(client_record& client) noexcept : client_(&client) {}
  until_drain_base(until_drain_base&&) noexcept = default;
  ~until_drain_base() = default;

 private:
  client_record* client_;
};

template <class Operation>
class [[nodiscard]] until_drain final : public until_drain_base {
 public:
  using value_type = result_of<Operation>;
  until_drain(client_record& client, Operation&& inner)
      : until_drain_base(client), inner_(std::move(inner)) {}

  value_type take_result() {
    rethrow_failure();
    return result_unless_cancelled(inner_, errc::closed);
  }

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr ? &inner_ : nullptr;
  }

 private:
  Operation inner_;
};

}  // namespace evloom::detail

namespace evloom::serving {

struct options {
  // Cancels a handler that has waited this long for its connection with no byte moving.
  duration idle_limit = duration::max();
  // For each loop. Further clients wait in the backlog.
  std::size_t connection_limit = SIZE_MAX;
  // Each begins the drain, and stays caught for as long as the server exists.
  std::vector<int> drain_signals{};
  // How long a drain waits before it cancels the handlers.
  duration grace = std::chrono::seconds(5);
  // Gets what a handler throws, on that handler's thread. By default it goes to stderr.
  std::function<void(std::exception_ptr)> on_failure{};
};

// What a handler is given. It lasts until the handler has ended.
class client : private detail::client_record {
 public:
  client(const client&) = delete;
  client& operator=(const client&) = delete;

  // Lend it to a layer with std::ref: once it is moved away, the server cannot watch or close it.
  connection& peer() noexcept { return socket; }

  bool draining() const noexcept { return told_to_drain; }

  // For the wait between requests: a drain cancels `operation`, and it then gives errc::closed. One
  // that finishes even so keeps its result. A T becomes a result<T>; a result<T> stays one.
  template <awaitable Operation>
  [[nodiscard]] auto unless_draining(Operation operation) {
    return detail::until_drain<Operation>(*this, std::move(operation));
  }

  // Copies both ways between the peer and `upstream`, passes on each half-close, and closes both.
  // After an error or a cancellation it resets both, so that no truncated stream seems whole.
  // Gives result<void>.
  [[nodiscard]] auto relay(connection& upstream) noexcept {
    return detail::relay_operation(*this, upstream);
  }

  // The same through a layer over the peer, such as a tls::stream.
  template <stream Layer>
  [[nodiscard]] auto relay(Layer& layer, connection& upstream) {
    return detail::relay_operation(*this, upstream, detail::copy_and_finish(layer, upstream),
                                   detail::copy_and_finish(upstream, layer));
  }

 private:
  friend detail::served_client;
  client() noexcept = default;
};

class EVLOOM_API server {
 public:
  // Catches the signals from now on, on the current loop. Throws std::invalid_argument for a limit
  // that is not positive.
  explicit server(listener door, options settings = {});
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  ~server();

  // Runs the task handler(client&, arguments...) for each connection, and ends after a drain. The
  // handlers share one constant copy of the arguments; std::ref passes a reference.
  template <class Handler, class... Arguments>
  task<> run(Handler&& handler, Arguments&&... arguments) {
    return run_handler(
        share<client>(std::forward<Handler>(handler), std::forward<Arguments>(arguments)...));
  }

  // In place of run: runs the task body(server&, arguments...) on this loop and on count - 1 new
  // threads. Each body makes its loop's state, and runs the server that it is given.
  template <class Body, class... Arguments>
  task<> on_loops(std::size_t count, Body&& body, Arguments&&... arguments) {
    return run_bodies(
        count, share<server>(std::forward<Body>(body), std::forward<Arguments>(arguments)...));
  }

  // Takes in the backlog, stops listening, and gives the handlers their grace. Any thread may call
  // it, and it reaches every loop.
  void drain() noexcept;

  // Where it listens, or did.
  const address& local_address() const noexcept;

 private:
  friend detail::service;
  explicit server(std::unique_ptr<detail::service> made) noexcept;

  template <class Leading, class Function, class... Arguments>
  static std::function<task<>(Leading&)> share(Function&& function, Arguments&&... arguments) {
    detail::refuse_owning_temporaries<Function, Arguments...>();
    static_assert(detail::can_store<Function, Arguments...>());
    auto call = std::make_shared<const detail::call_for<Function, Arguments...>>(
        std::in_place, std::forward<Function>(function), std::forward<Arguments>(arguments)...);
    return [call](Leading& first) { return call->template call_shared<Leading&>(first); };
  }

  task<> run_handler(std::function<task<>(client&)> handler);
  task<> run_bodies(std::size_t count, std::function<task<>(server&)> body);

  std::unique_ptr<detail::service> service_;
};

}  // namespace evloom::serving
