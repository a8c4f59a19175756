// Plays a seeded sequence of operations on a simulated host, and then on the real kernel.
#pragma once

#include <sched.h>
#include <sys/stat.h>

#include <random>

#include "sim/kit.hpp"

namespace evloom {

// The seeds to try, as in cxx_faults: from EVLOOM_TEST_SEED, and EVLOOM_TEST_ROUNDS times as many.
inline std::pair<unsigned, unsigned> seed_range(unsigned count) {
  const auto setting = [](const char* name) {
    const char* const text = getenv(name);
    return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : 1;
  };
  const unsigned first = setting("EVLOOM_TEST_SEED");
  count *= setting("EVLOOM_TEST_ROUNDS");
  std::printf("%u seeds from %u\n", count, first);
  return {first, first + count};
}

class player {
 public:
  // `script` is what the simulation said, and null for the simulation itself.
  player(unsigned seed, std::string where, const strings* script)
      : folder(std::move(where)), random_(seed), script_(script) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t among(std::initializer_list<std::size_t> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::string bytes() { return pattern(among({0, 1, 2, 30, 700, 3000})); }

  bool goes_on() const {
    constexpr std::size_t steps = 80;
    return said.size() < steps && (script_ == nullptr || said.empty() || agrees());
  }

  // What ends in the simulation is waited for. What does not is only tried, so no time can be
  // short.
  duration patience() const {
    return script_ != nullptr && script_->at(said.size()).ends_with(": waits") ? 0s : 20s;
  }

  void say(const std::string& step, std::error_code error, const std::string& value = {}) {
    const std::string outcome = error == errc::timed_out ? "waits" : error.message();
    said.push_back(step + ": " + (error ? outcome : "done " + value));
  }
  void say_read(const std::string& step, const result<std::size_t>& count,
                const std::string& room) {
    say(step + " for " + std::to_string(room.size()), count.error(),
        digest(room.substr(0, count.value_or(0))));
  }
  static std::string digest(const std::string& text) {
    return std::to_string(text.size()) + " bytes, hash " +
           std::to_string(std::hash<std::string>()(text) % 1000);
  }

  // A loaded kernel may put off loopback's packets, but keeps those of one core in order. So each
  // round trip comes after what was sent before it, and a handshake or a reset takes at most three.
  task<> settle() {
    if (script_ == nullptr) co_return;
    if (!marker_.is_open()) marker_ = (co_await datagram_socket::bind("127.0.0.1:0")).value();
    std::array<char, 1> room{};
    for (int round = 0; round != 4; ++round) {
      (co_await marker_.send("x", *marker_.local_address())).value();
      (co_await marker_.receive(room)).value();
    }
  }

  const std::string folder;
  strings said;

 private:
  bool agrees() const { return said.back() == script_->at(said.size() - 1); }

  std::mt19937 random_;
  const strings* script_;
  datagram_socket marker_;
};

// Keeps this thread on its core, and gives it the simulation's umask.
class level_ground {
 public:
  level_ground() : mask_(umask(022)) {
    EXPECT_EQ(sched_getaffinity(0, sizeof cores_, &cores_), 0);
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    EXPECT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  }
  level_ground(const level_ground&) = delete;
  level_ground& operator=(const level_ground&) = delete;
  ~level_ground() {
    sched_setaffinity(0, sizeof cores_, &cores_);
    umask(mask_);
  }

 private:
  mode_t mask_;
  cpu_set_t cores_{};
};

inline void compare_worlds(unsigned seeds, const std::function<task<>(player&)>& game) {
  const level_ground ground;
  loop own;
  int differences = 0;
  for (auto [seed, end] = seed_range(seeds); seed != end && differences < 3; ++seed) {
    const test::scratch_folder folder;
    player model(seed, folder.path(), nullptr);
    sim::simulation world({.seed = seed});
    world.add_client("solo", [&] { return game(model); }).write_file(folder / "seed", "");
    world.run();
    test::append_to_file(folder / "seed", "");
    player real(seed, folder.path(), &model.said);
    own.run(game(real));
    if (real.said == model.said) continue;
    std::string steps;
    for (const std::string& each : real.said) steps += each + '\n';
    ADD_FAILURE() << "EVLOOM_TEST_SEED=" << seed << ", on the kernel:\n"
                  << steps << "but in the simulation:\n"
                  << model.said.at(real.said.size() - 1);
    ++differences;
  }
}

}  // namespace evloom
