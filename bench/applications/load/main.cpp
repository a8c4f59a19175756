// bench_load PROTOCOL NAME=NUMBER...: clients on loopback that check every byte of every reply.
//
// It answers each line of its input with one line of JSON, and prints one when it is ready.
//   open N   adds N connections, each of which makes one request
//   run S    for S seconds, each connection asks again as soon as it is answered
//   pace S   for S seconds, requests fall due at `rate` a second; gives the percentiles so far

#include <sys/epoll.h>

#include <algorithm>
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

namespace bench {
namespace {

constexpr const char* defaults =
    "port=0 origin=0 tls=0 bytes=1024 depth=1 reconnect=0 spin=0 rate=1000 greedy_bytes=0 "
    "greedy_depth=1";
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

  // A delay counts from when its request fell due, so a stall also counts against those that it
  // kept from being sent.
  void pace(double seconds) {
    require(!clients_.empty(), "open some connections first");
    const double interval = 1 / static_cast<double>(given_.count("rate"));
    double due = real_time();
    const double end = due + seconds;
    std::deque<client*> free;
    for (client& each : clients_) free.push_back(&each);
    site_.on_reply = [&](client& done) {
      if (greedy_ && &done == &*greedy_) {
        if (due < end) done.ask_the_same();
        return;
      }
      delays_.push_back(real_time() - done.due());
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
    std::printf("{\"p99\": %.6g, \"p99.9\": %.6g}\n", delay_us(0.99), delay_us(0.999));
  }

 private:
  void await_replies() {
    site_.loop.turn(false);
    while (site_.waiting != 0) site_.loop.turn();
  }

  double delay_us(double share) {
    const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(delays_.size()));
    std::nth_element(delays_.begin(), delays_.begin() + rank, delays_.end());
    return delays_.at(rank) * 1e6;
  }

  protocol kind_;
  const settings& given_;
  site site_;
  std::optional<origin> origin_;
  std::deque<client> clients_;
  std::optional<client> greedy_;
  std::deque<double> delays_;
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
    } else {
      require(command == "pace", "the commands are open, run and pace");
      clients.pace(amount);
    }
  }
} catch (const std::exception& failure) {
  bench::fail(failure.what());
}
