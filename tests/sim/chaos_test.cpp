// Busy hosts that crash, pause and part each other from every place where a program's code runs.
#include <csignal>
#include <set>

#include "sim/player.hpp"

namespace evloom {
namespace {

class riot {
 public:
  explicit riot(unsigned seed)
      : random_(seed),
        world_({.seed = seed,
                .link = {.bytes_per_second = seed % 2 * 5e6,
                         .datagram_loss = 0.1,
                         .datagram_doubling = 0.1,
                         .datagram_reordering = 0.1},
                .socket_buffer = 4096,
                .short_transfers = 0.2,
                .history_limit = SIZE_MAX}) {
    for (std::size_t index = 0; index != host_count; ++index) {
      hosts_.push_back(world_.add_host("h" + std::to_string(index), [this, index]() -> task<> {
        const life own{index, deaths_[index]};
        co_await with_scope(&riot::live, this, own);
      }));
    }
  }

  // Some runs end in the middle of it all. The others must recover.
  std::string run() {
    for (std::size_t rounds = 1 + below(30); rounds != 0; --rounds) {
      world_.run_for(below(20'000) * 1us);
      make_trouble(1);
    }
    if (below(3) == 0) return world_.history();
    is_calm_ = true;
    world_.heal();
    for (const sim::host& each : hosts_) each.is_running() ? each.resume() : each.restart();
    exchanges_ = {};
    while (std::count(exchanges_.begin(), exchanges_.end(), 0) != 0) {
      if (world_.now().time_since_epoch() > 60s) throw std::runtime_error(world_.history());
      world_.run_for(50ms);
    }
    is_calm_ = false;
    return world_.history();
  }

 private:
  static constexpr std::size_t host_count = 5;

  struct life {
    std::size_t host;
    int number;
  };

  struct troublemaker {
    ~troublemaker() { owner->make_trouble(4); }
    riot* owner;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool is_over(life own) const { return own.number != deaths_[own.host]; }
  task<> rest() { co_await sleep_for(below(is_calm_ ? 500'000 : 30'000) * 1us); }

  void make_trouble(std::size_t odds) {
    if (is_calm_ || troubles_left_ == 0 || below(odds) != 0) return;
    --troubles_left_;
    const std::size_t index = below(host_count);
    const sim::host one = hosts_[index];
    const sim::host other = hosts_[(index + 1 + below(host_count - 1)) % host_count];
    const std::size_t choice = below(16);
    if (choice < 6) ++deaths_[index];
    switch (choice) {
      case 0: return one.crash();
      case 1: return one.signal(SIGKILL);
      case 6: return one.pause();
      case 7: return one.resume();
      case 8: return one.signal(SIGCHLD);
      case 9: return world_.partition(one, other);
      case 10: return world_.partition_one_way(one, other);
      case 11: return world_.hold(one, other);
      case 12: return world_.reset_connections(one, other);
      case 13: return one.step_clock(-1h);
      case 14: return world_.heal();
      case 15: return one.signal(SIGCONT);
      default: return one.restart();
    }
  }

  task<> live(scope& tasks, life own) {
    const troublemaker at_the_end{this};
    const timer_watcher ticking(loop::current(), 7ms, 40ms, [this] { make_trouble(10); });
    const signal_watcher watching(loop::current(), SIGCHLD, [this] { make_trouble(1); });
    for (const auto part : {&riot::call, &riot::gossip, &riot::keep_log, &riot::pass_notes}) {
      tasks.spawn(part, this, own);
    }
    result<listener> door = co_await listen(":7");
    sim::check(door || is_over(own), "no earlier life holds the port");
    while (door) {
      result<connection> peer = co_await door->accept();
      if (peer) tasks.spawn(echo_back, std::move(*peer));
    }
  }

  task<> ask_for_echo(connection& peer, std::size_t size) {
    const result<void> sent = co_await peer.write_all(std::string_view(bytes_).substr(0, size));
    make_trouble(10);
    if (sent) (void)peer.shutdown_write();
  }

  task<> call(life own) {
    // Without probes, TCP waits for ever for a peer that has vanished.
    const connection::connect_options probing{.options = {socket_option::keep_alive(true),
                                                          socket_option::keep_alive_idle(1s),
                                                          socket_option::keep_alive_interval(1s)}};
    for (;;) {
      co_await rest();
      const troublemaker afterwards{this};
      result<connection> peer = co_await connect(hosts_[below(host_count)].at(7), probing);
      if (!peer) continue;
      const std::size_t size = below(bytes_.size());
      buffered_reader input(*peer);
      const auto both = co_await all_of(ask_for_echo(*peer, size), input.read_to_end());
      const std::string_view echo = std::get<1>(both).value_or(input.buffered());
      sim::check(echo.size() <= size && bytes_.starts_with(echo), "bytes arrive intact, in order");
      exchanges_[own.host] += echo.size() == size ? 1 : 0;
    }
  }

  task<> gossip(life own) {
    result<datagram_socket> socket = co_await datagram_socket::bind(":9");
    for (std::string room(9, '\0'); socket;) {
      make_trouble(10);
      const std::string_view word = is_over(own) ? "dead" : "alive";
      (void)co_await socket->send(word, hosts_[below(host_count)].at(9));
      const auto got = co_await with_timeout(is_calm_ ? 500ms : 20ms, socket->receive(room));
      sim::check(!got || room.substr(0, got->size) == "alive", "nothing is sent after a crash");
      if (got) co_await rest();
    }
  }

  task<> keep_log(life own) {
    std::size_t& synced = synced_[own.host];
    const std::string found = hosts_[own.host].read_file("log").value_or({});
    sim::check(found.starts_with(bytes_.substr(0, synced)), "what was synced survives");
    sim::check(found.find("dead") == std::string::npos, "nothing is written after a crash");
    result<file> log = co_await file::open("log", open_mode::update);
    const result<void> named = co_await file_system::sync_directory(".");
    const auto meddle = [this] { make_trouble(10); };
    while (log && named && synced < bytes_.size()) {
      co_await rest();
      co_await in_thread(meddle);
      make_trouble(10);
      const std::string more = is_over(own) ? "dead" : bytes_.substr(synced, below(700));
      const result<void> written = co_await log->write_at(synced, more);
      const result<void> safe = co_await log->sync();
      if (written && safe) synced += more.size();
    }
  }

  task<> pass_notes(life /*own*/) {
    for (;;) {
      co_await rest();
      if (below(2) == 0) {
        (co_await notes_.send(++last_note_)).value();
      } else {
        const result<int> note = co_await notes_.receive();
        sim::check(notes_read_.insert(note.value()).second, "a note is read once");
      }
    }
  }

  const std::string bytes_ = pattern(30'000);
  std::mt19937 random_;
  bool is_calm_ = false;
  int troubles_left_ = 60;
  std::array<int, host_count> deaths_{};
  std::array<int, host_count> exchanges_{};
  std::array<std::size_t, host_count> synced_{};
  channel<int> notes_{1};
  int last_note_ = 0;
  std::set<int> notes_read_;
  std::vector<sim::host> hosts_;
  sim::simulation world_;
};

TEST(Chaos, BreaksNoPromiseAndRepeatsItself) {
  for (auto [seed, end] = seed_range(12); seed != end && !HasFailure(); ++seed) {
    SCOPED_TRACE("EVLOOM_TEST_SEED=" + std::to_string(seed));
    EXPECT_NO_THROW(EXPECT_TRUE(riot(seed).run() == riot(seed).run()));
  }
}

}  // namespace
}  // namespace evloom
