// Callbacks that the program asks for itself, and loops that do little else.
#pragma once

#include <optional>
#include <thread>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

// With no descriptor to watch, Asio would not poll at all, and would be a plain queue.
class quiet_socket {
 public:
  explicit quiet_socket(lib::loop& loop) {
    watcher_.open<&quiet_socket::on_readable>(loop, this, make_socket_pair().near);
    watcher_.start_reading(loop);
  }

 private:
  void on_readable() { fail("a quiet socket was reported readable"); }
  lib::readiness watcher_;
};

// Two threads, each with a loop, that wake one another in turn.
class ping_pong {
 public:
  ping_pong(std::size_t far_core, double spin_seconds)
      : near_({.other_threads = true, .spin_seconds = spin_seconds}),
        far_({.other_threads = true, .spin_seconds = spin_seconds}) {
    near_.wakeup.open<&ping_pong::on_pong>(near_.loop, this);
    far_.wakeup.open<&ping_pong::on_ping>(far_.loop, this);
    std::thread([this, far_core] {
      pin_to_core(far_core);
      far_.loop.run();
    }).detach();
  }

  std::size_t play(std::size_t round_trips) {
    completed_ = 0;
    round_trips_ = round_trips;
    far_.wakeup.send(far_.loop);
    near_.loop.run();
    require(completed_ == round_trips, "the loop ended early");
    return round_trips;
  }

 private:
  // On cache lines of its own.
  struct alignas(128) side {
    explicit side(needs needed) : loop(needed) {}
    lib::loop loop;
    quiet_socket socket{loop};
    lib::wakeup wakeup;
  };

  void on_ping() { near_.wakeup.send(near_.loop); }
  void on_pong() {
    if (++completed_ == round_trips_) return near_.loop.stop();
    far_.wakeup.send(far_.loop);
  }

  side near_;
  side far_;
  std::size_t round_trips_ = 0;
  std::size_t completed_ = 0;
};

inline void round_trip(const settings& given) {
  ping_pong game(given.count("cores") - 1, given["spin_us"] * 1e-6);
  report(measure(given, 1, 1, [&](stopwatch&) { return game.play(25); }));
}

inline void one_wakeup_of_many(const settings& given) {
  const std::size_t count = given.count("watchers");
  lib::loop loop;
  std::optional<quiet_socket> socket;
  if (given["socket"] != 0) socket.emplace(loop);
  counter woken;
  std::vector<lib::wakeup> wakeups(count);
  for (lib::wakeup& wakeup : wakeups) wakeup.open<&counter::add>(loop, &woken);
  random_numbers random;
  report(measure(given, 1, 1, [&](stopwatch&) {
    constexpr std::size_t sends = 50;
    woken.calls = 0;
    for (std::size_t sent = 1; sent <= sends; ++sent) {
      wakeups[std::uint64_t{random()} * count >> 32].send(loop);
      loop.poll();
      require(woken.calls == sent, "an iteration missed a wake-up");
    }
    return sends;
  }));
}

inline void feed_and_invoke(const settings& given) {
  lib::loop loop;
  counter invoked;
  std::vector<lib::event> events(given.count("batch"));
  for (lib::event& event : events) event.open<&counter::add>(loop, &invoked);
  report(measure(given, 1, 1, [&](stopwatch&) {
    std::size_t fed = 0;
    for (invoked.calls = 0; fed < 10'000; fed += events.size()) {
      for (lib::event& event : events) event.feed(loop);
      loop.invoke_pending();
    }
    require(invoked.calls == fed, "a fed event was not invoked");
    return fed;
  }));
}

// Each loop watches a quiet socket, with a timeout, for one iteration. It may also wake itself.
inline void short_lived_loops(const settings& given) {
  const bool with_wakeup = given["wakeup"] != 0;
  const socket_pair pair = make_socket_pair();
  lib::readiness input;
  lib::timer timeout;
  lib::wakeup wakeup;
  report(measure(given, 10, 100, [&](stopwatch&) {
    counter callbacks;
    lib::loop loop;
    input.open<&counter::add>(loop, &callbacks, pair.near);
    input.start_reading(loop);
    timeout.open<&counter::add>(loop, &callbacks);
    timeout.start(loop, lib::timeout_of(60));
    if (with_wakeup) {
      wakeup.open<&counter::add>(loop, &callbacks);
      wakeup.send(loop);
    }
    loop.poll();
    require(callbacks.calls == (with_wakeup ? 1 : 0), "the wrong callbacks ran");
    if (with_wakeup) wakeup.close(loop);
    timeout.close(loop);
    input.close(loop);
    return std::size_t{1};
  }));
}

}  // namespace bench
