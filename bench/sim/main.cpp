// The same tasks on real loopback and in a simulation: WORKLOAD NAME=NUMBER...

#include <array>
#include <cstring>
#include <evloom/evloom.hpp>
#include <evloom/sim.hpp>

#include "support.hpp"

namespace {

using namespace evloom;
using namespace std::chrono_literals;

using payload = std::array<std::uint64_t, 8>;

task<> echo_first_client(listener door) {
  connection peer = (co_await door.accept()).value();
  std::array<std::byte, sizeof(payload)> buffer;
  while (const auto count = co_await peer.read_some(buffer)) {
    (co_await peer.write_all({buffer.data(), *count})).value();
  }
}

task<> ask(connection& peer, std::size_t requests, std::size_t& answered) {
  for (; requests != 0; --requests, ++answered) {
    payload question;
    question.fill(answered);
    (co_await peer.write_all({question.data(), sizeof question})).value();
    std::array<std::byte, sizeof question> answer;
    for (std::span<std::byte> rest = answer; !rest.empty();) {
      rest = rest.subspan((co_await peer.read_some({rest.data(), rest.size()})).value());
    }
    bench::require(std::memcmp(answer.data(), question.data(), answer.size()) == 0,
                   "an answer is wrong");
  }
}

// A request each minute, on a connection that is otherwise silent.
task<> idle(connection& peer, std::size_t minutes, std::size_t& answered) {
  for (; minutes != 0; --minutes) {
    co_await sleep_for(1min);
    co_await ask(peer, 1, answered);
  }
}

using conversation = task<> (*)(connection&, std::size_t, std::size_t&);

// Both ends are on one loop, so that no time goes to waking another thread.
class real_pair {
 public:
  real_pair() {
    listener door = own_.run(listen("127.0.0.1:0")).value();
    const address where = door.local_address().value();
    own_.spawn(echo_first_client, std::move(door));
    peer_ = own_.run(connect(where.to_string())).value();
  }

  std::size_t ask_a_batch() {
    const std::size_t before = answered_;
    own_.run(ask(peer_, 200, answered_));
    return answered_ - before;
  }

 private:
  loop own_;
  connection peer_;
  std::size_t answered_ = 0;
};

// Half of the hosts are servers, each with one client. All settings are the defaults.
class simulated_pairs {
 public:
  simulated_pairs(std::size_t hosts, conversation talk) {
    for (std::size_t pair = 0; pair != hosts / 2; ++pair) {
      const std::string name = "server" + std::to_string(pair);
      world_.add_host(
          name, []() -> task<> { co_await echo_first_client((co_await listen(":7")).value()); });
      world_.add_host("client" + std::to_string(pair), [this, name, talk]() -> task<> {
        connection peer = (co_await connect(name + ":7")).value();
        std::size_t count = 0;
        answered_.push_back(&count);
        co_await talk(peer, SIZE_MAX, count);
      });
    }
    world_.run_for(1s / 100.0);
    bench::require(answered_.size() == hosts / 2, "a client has not connected");
  }

  // Gives the number of requests that were answered.
  std::size_t run_for(duration time) {
    const std::size_t before = total();
    world_.run_for(time);
    return total() - before;
  }

 private:
  std::size_t total() const {
    std::size_t sum = 0;
    for (const std::size_t* const count : answered_) sum += *count;
    return sum;
  }

  std::vector<const std::size_t*> answered_;
  sim::simulation world_;
};

}  // namespace

int main(int count, char** words) try {
  bench::require(count > 1, "name a workload: real, simulated or idle");
  const std::string_view name = words[1];
  const bench::settings given("hosts=2 seconds=0.1 turns=1", std::span(words, count).subspan(2));
  const std::size_t hosts = given.count("hosts");
  bench::require(hosts % 2 == 0, "the number of hosts must be even");
  const auto time = [&](auto batch) {
    bench::report(bench::measure(given, 1, 1, [&](bench::stopwatch&) { return batch(); }));
  };
  if (name == "real") {
    real_pair pair;
    time([&] { return pair.ask_a_batch(); });
  } else if (name == "simulated") {
    simulated_pairs pairs(hosts, ask);
    // A request takes a little over 2 ms, so this is about 2,000 of them.
    const duration span = std::max<duration>(duration(9) / hosts, 5ms);
    time([&] {
      const std::size_t answered = pairs.run_for(span);
      bench::require(answered != 0, "nothing was answered");
      return answered;
    });
  } else if (name == "idle") {
    simulated_pairs pairs(hosts, idle);
    time([&] {
      bench::require(pairs.run_for(1h) >= 59 * (hosts / 2), "a request was lost");
      return std::size_t{1};
    });
  }
  bench::fail("unknown workload");
} catch (const std::exception& failure) {
  bench::fail(failure.what());
}
