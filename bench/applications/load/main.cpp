// bench_load PROTOCOL NAME=NUMBER...: clients on loopback that check every byte of every reply.
//
// It answers each line of its input with one line of JSON, and prints one when it is ready.
//   open N      adds N connections, each of which makes one request
//   run S       for S seconds, each connection asks again as soon as it is answered
//   watch PID   names a process of the server, which has the core `server_core` to itself
//   pace S      for S seconds, requests fall due at `rate` a second
//   rank SHARE  gives the delays' percentiles in that share of the paced turns: the least disturbed

#include <sys/epoll.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <deque>
#include <functional>
#include <iostream>
#include <vector>

#include "exchange.hpp"
#include "link.hpp"
#include "origin.hpp"
#include "support.hpp"
#include "witness.hpp"

namespace bench {
namespace {

constexpr const char* defaults =
    "port=0 origin=0 tls=0 bytes=1024 depth=1 reconnect=0 spin=0 rate=1000 greedy_bytes=0 "
    "greedy_depth=1 server_core=0";
constexpr std::size_t opened_together = 25;
constexpr std::size_t large_chunk_bytes = 256 << 10;
// Serving the greedy client in small steps keeps the load itself from delaying the others.
constexpr std::size_t small_chunk_bytes = 32 << 10;

class client;

// What the clients have in common.
struct site {
  poller loop;
  std::uint16_t port;
  SSL_CTX* tls;
  bool reconnects;
  std::vector<char> buffer;
  std::size_t waiting = 0;
  std::function<void(client&)> on_reply{};
};

class client final : watched {
 public:
  client(site& shared, exchange talk) : site_(shared), talk_(std::move(talk)) {}

  void ask(double due = 0) { begin(talk_.next(), due); }
  void ask_the_same() { begin(talk_.repeat(), 0); }
  double due() const { return due_; }
  std::size_t requests() const { return talk_.requests(); }

 private:
  void begin(std::string_view request, double due) {
    if (!link_ || site_.reconnects) {
      link_.emplace(site_.loop, static_cast<watched&>(*this), connect_to(site_.port), site_.tls);
    }
    ++site_.waiting;
    due_ = due;
    unsent_ = request;
    link_->send(unsent_, site_.buffer.size());
  }

  void on_ready(std::uint32_t events) override {
    if (!unsent_.empty()) {
      link_->send(unsent_, site_.buffer.size());
      // TLS reads what it needs for the handshake.
      if (site_.tls != nullptr || events == EPOLLOUT) return;
    }
    do {
      const auto received = link_->receive(site_.buffer);
      require(received.has_value(), "the server closed a connection");
      if (received->empty()) return;
      if (talk_.check(*received)) {
        --site_.waiting;
        return site_.on_reply(*this);
      }
    } while (link_->holds_input());
  }

  site& site_;
  exchange talk_;
  std::optional<link> link_;
  std::string_view unsent_;
  double due_ = 0;
};

class load {
 public:
  load(protocol kind, const settings& given)
      : kind_(kind),
        given_(given),
        site_{
            poller(given["spin"] != 0), static_cast<std::uint16_t>(given.count("port")),
            given["tls"] != 0 ? make_tls_client() : nullptr, given["reconnect"] != 0,
            std::vector<char>(given["greedy_bytes"] != 0 ? small_chunk_bytes : large_chunk_bytes)} {
    if (given["origin"] != 0)
      origin_.emplace(site_.loop, given.count("origin"), site_.buffer.size());
  }

  void open(std::size_t count) {
    site_.on_reply = [](client&) {};
    for (std::size_t opened = 1; opened <= count; ++opened) {
      const exchange talk(kind_, clients_.size() + 1, given_.count("bytes"), given_.count("depth"));
      clients_.emplace_back(site_, talk).ask();
      if (opened % opened_together == 0) await_replies();
    }
    if (given_["greedy_bytes"] != 0 && !greedy_) {
      const exchange talk(kind_, 0, given_.count("greedy_bytes"), given_.count("greedy_depth"));
      greedy_.emplace(site_, talk).ask();
    }
    await_replies();
    std::printf("{\"connections\": %zu}\n", clients_.size());
  }

  void run(double seconds) {
    const double end = real_time() + seconds;
    std::size_t answered = 0;
    site_.on_reply = [&](client& done) {
      answered += done.requests();
      if (real_time() < end) done.ask();
    };
    for (client& each : clients_) each.ask();
    await_replies();
    std::printf("{\"requests\": %zu}\n", answered);
  }

  void watch(pid_t process) {
    server_.push_back(process);
    std::puts("{}");
  }

  // A delay counts from when its request fell due, so a stall also counts against those that it
  // kept from being sent.
  void pace(double seconds) {
    require(!clients_.empty(), "open some connections first");
    const double interval = 1 / static_cast<double>(given_.count("rate"));
    paced_turn& turn = turns_.emplace_back();
    // Touched now, so that no page fault falls in the turn.
    turn.delays.resize(static_cast<std::size_t>(seconds / interval) + 1);
    turn.delays.clear();
    std::optional<witness> machine;
    if (!server_.empty()) machine.emplace(server_, static_cast<std::size_t>(given_["server_core"]));
    double due = real_time();
    const double end = due + seconds;
    std::deque<client*> free;
    for (client& each : clients_) free.push_back(&each);
    site_.on_reply = [&](client& done) {
      if (greedy_ && &done == &*greedy_) {
        if (due < end) done.ask_the_same();
        return;
      }
      turn.delays.push_back(real_time() - done.due());
      free.push_back(&done);
    };
    if (greedy_) greedy_->ask_the_same();
    while (due < end) {
      if (!free.empty() && due <= real_time()) {
        free.front()->ask(due);
        free.pop_front();
        due += interval;
      }
      site_.loop.turn(free.empty());
    }
    await_replies();
    if (machine) turn.seconds_taken = machine->seconds_taken();
    machine.reset();
    std::puts("{}");
  }

  void rank(double share) {
    require(!turns_.empty() && share <= 1, "pace first, and give a share of at most 1");
    const auto calmer = [](auto& one, auto& other) {
      return one.seconds_taken < other.seconds_taken;
    };
    std::stable_sort(turns_.begin(), turns_.end(), calmer);
    const auto kept =
        static_cast<std::size_t>(std::ceil(share * static_cast<double>(turns_.size())));
    std::vector<double> delays;
    for (const paced_turn& turn : std::span(turns_).first(kept)) {
      delays.insert(delays.end(), turn.delays.begin(), turn.delays.end());
    }
    std::sort(delays.begin(), delays.end());
    const auto delay_us = [&](double below) {
      return delays.at(static_cast<std::size_t>(below * static_cast<double>(delays.size()))) * 1e6;
    };
    std::printf("{\"p50\": %.6g, \"p99\": %.6g, \"p99.9\": %.6g, \"most_taken_us\": %.6g}\n",
                delay_us(0.5), delay_us(0.99), delay_us(0.999),
                turns_[kept - 1].seconds_taken * 1e6);
  }

 private:
  struct paced_turn {
    std::vector<double> delays;
    double seconds_taken = 0;
  };

  void await_replies() {
    site_.loop.turn(false);
    while (site_.waiting != 0) site_.loop.turn();
  }

  protocol kind_;
  const settings& given_;
  site site_;
  std::optional<origin> origin_;
  std::deque<client> clients_;
  std::optional<client> greedy_;
  std::vector<pid_t> server_;
  std::vector<paced_turn> turns_;
};

}  // namespace
}  // namespace bench

int main(int count, char** words) try {
  using namespace bench;
  if (count < 2) fail(std::string("usage: bench_load PROTOCOL ") + defaults);
  // OpenSSL writes without MSG_NOSIGNAL.
  std::signal(SIGPIPE, SIG_IGN);
  const settings given(defaults, std::span(words, count).subspan(2));
  load clients(protocol_named(words[1]), given);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("{}");
  std::string command;
  for (double amount = 0; std::cin >> command >> amount && amount > 0;) {
    if (command == "open") {
      clients.open(static_cast<std::size_t>(amount));
    } else if (command == "run") {
      clients.run(amount);
    } else if (command == "watch") {
      clients.watch(static_cast<pid_t>(amount));
    } else if (command == "rank") {
      clients.rank(amount);
    } else {
      require(command == "pace", "the commands are open, run, watch, pace and rank");
      clients.pace(amount);
    }
  }
} catch (const std::exception& failure) {
  bench::fail(failure.what());
}
