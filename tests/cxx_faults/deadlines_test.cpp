// Whatever was ready before a deadline wins, at sizes past every batch of the kernel, the core and
// the ready queue.
#include <sys/wait.h>

#include "kit.hpp"

namespace evloom {
namespace {

enum class party {
  unix_read,
  tcp_read,
  read_ahead,
  pipe_read,
  line_read,
  blocked_write,
  accept,
  accept_ahead,
  connect,
  datagram,
  shared_datagram,
  shared_read,
  bare_wait,
  core_watcher,
};

enum class pause { slow_handler, stop_signal };

// Many operations under one deadline, all of which become ready while the loop is held up.
class crowd {
 public:
  crowd(std::initializer_list<party> kinds, std::size_t size) {
    for (std::size_t index = 0; index < size; ++index) {
      members_.emplace_back().kind = kinds.begin()[index % kinds.size()];
      equip(members_.back());
    }
  }

  // False if the machine was too slow to set the scene within `limit`.
  bool play(pause how, duration limit) {
    end_ = loop_.now() + limit;
    for (member& each : members_) loop_.spawn(&crowd::take_part, this, std::ref(each));
    const bool in_time = loop_.run(direct(how));
    run_until(loop_, [this] { return served + timed_out == members_.size(); });
    return in_time;
  }

  std::size_t served = 0;
  std::size_t timed_out = 0;

 private:
  struct member {
    party kind{};
    pipe_ends link;
    datagram_socket socket;
    test::descriptor client;
    connection made;
  };

  void equip(member& each) {
    switch (each.kind) {
      case party::tcp_read:
        each.link.writer = loop_.run(connect(door_.local_address().value())).value();
        each.link.reader = loop_.run(door_.accept()).value();
        break;
      case party::pipe_read: each.link = make_link(loop_, link_kind::pipe); break;
      case party::read_ahead:
        each.link = make_link(loop_, link_kind::unix_socket, true);
        // It begins only after a few small messages.
        for (int count = 0; count < 3; ++count) {
          put(each.link.writer.native(), "x");
          loop_.run(read_text(each.link.reader));
        }
        break;
      case party::accept_ahead: eager_door_.accept_ahead(); [[fallthrough]];
      case party::accept:
        each.client = test::descriptor(need(socket(AF_INET, SOCK_STREAM, 0)));
        break;
      case party::datagram: each.socket = bind_locally(loop_); break;
      case party::connect:
      case party::shared_datagram:
      case party::shared_read: break;
      default: each.link = make_link(loop_, link_kind::unix_socket);
    }
    if (each.kind != party::blocked_write) return;
    set_option(each.link.writer.native(), SOL_SOCKET, SO_SNDBUF, 1);
    fill_socket(each.link.writer.native());
  }

  listener& door_for(const member& each) {
    return each.kind == party::accept ? door_ : eager_door_;
  }

  void send_to(const datagram_socket& receiver) const {
    const address where = receiver.local_address().value();
    need(sendto(sender_.native(), "x", 1, 0, where.native(), where.native_size()));
  }

  // With plain system calls, so that a forked child can do it.
  void make_ready() {
    std::array<char, 65536> block;
    for (member& each : members_) {
      switch (each.kind) {
        case party::blocked_write:
          need(recv(each.link.reader.native(), block.data(), block.size(), MSG_DONTWAIT));
          break;
        case party::accept:
        case party::accept_ahead: {
          const address where = door_for(each).local_address().value();
          need(::connect(each.client, where.native(), where.native_size()));
          break;
        }
        case party::connect: break;
        case party::datagram: send_to(each.socket); break;
        case party::shared_datagram: send_to(common_socket_); break;
        case party::shared_read: put(common_link_.writer.native(), "x"); break;
        default: put(each.link.writer.native(), "\n");
      }
    }
  }

  task<> wait_as(member& each) {
    std::array<char, 1> byte{};
    byte_stream& source = each.kind == party::shared_read ? common_link_.reader : each.link.reader;
    if (each.kind == party::line_read) {
      buffered_reader reader(source);
      (co_await reader.read_line()).value();
    } else if (each.kind == party::blocked_write) {
      (co_await each.link.writer.write_all("x")).value();
    } else if (each.kind == party::accept || each.kind == party::accept_ahead) {
      each.made = (co_await door_for(each).accept()).value();
    } else if (each.kind == party::connect) {
      each.made = (co_await connect(other_door_.local_address().value())).value();
    } else if (each.kind == party::datagram || each.kind == party::shared_datagram) {
      (co_await (each.socket.is_open() ? each.socket : common_socket_).receive(byte)).value();
    } else if (each.kind == party::bare_wait) {
      (co_await wait_readable(source.native())).value();
    } else {
      (co_await source.read_some(byte)).value();
    }
  }

  task<> take_part(member& each) {
    ++started_;
    if (each.kind != party::core_watcher) {
      const result<void> outcome = co_await with_deadline(end_, wait_as(each));
      ++(outcome ? served : timed_out);
      co_return;
    }
    event ended;
    const auto note = [&ended](std::size_t& count) {
      if (!ended.is_set()) ++count;
      ended.set();
    };
    io_watcher input(loop_, each.link.reader.native(), readable, [&] { note(served); });
    timer_watcher limit(loop_, end_ - loop_.now(), [&] {
      // As in libev, a timer's callback comes first, while the descriptor's is pending.
      if (!ev_is_pending(input.native())) note(timed_out);
    });
    co_await ended.wait();
  }

  void outlast_deadline() const { std::this_thread::sleep_for(end_ - loop_.now() + 5ms); }

  task<bool> direct(pause how) {
    while (started_ < members_.size()) co_await yield();
    if (how == pause::slow_handler) {
      make_ready();
      const bool in_time = loop_.now() < end_;
      outlast_deadline();
      co_return in_time;
    }
    const pid_t stopper = test::spawn([this] {
      std::this_thread::sleep_for(5ms);
      kill(getppid(), SIGSTOP);
      EXPECT_NO_THROW(make_ready());
      const bool in_time = loop_.now() < end_;
      outlast_deadline();
      kill(getppid(), SIGCONT);
      _exit(in_time ? 0 : 1);
    });
    co_await sleep_until(end_);
    co_return test::wait_for(stopper) == 0;
  }

  loop loop_;
  listener door_ = listen_locally(loop_);
  listener other_door_ = listen_locally(loop_);
  listener eager_door_ = listen_locally(loop_);
  datagram_socket sender_ = bind_locally(loop_);
  datagram_socket common_socket_ = bind_locally(loop_);
  pipe_ends common_link_ = make_link(loop_, link_kind::tcp);
  std::deque<member> members_;
  std::size_t started_ = 0;
  deadline end_;
};

void expect_all_served(std::initializer_list<party> kinds, std::size_t size,
                       pause how = pause::slow_handler) {
  set_limit(RLIMIT_NOFILE, 2 * size + 100);
  for (duration limit = 20ms + static_cast<double>(size) * 50us; limit < 20s; limit *= 3) {
    crowd all(kinds, size);
    if (!all.play(how, limit)) continue;
    EXPECT_EQ(all.timed_out, 0U) << "of " << size << ", first party " << int(*kinds.begin());
    return;
  }
  skip("the machine is too slow");
}

constexpr std::initializer_list<party> every_party{
    party::unix_read,     party::tcp_read,  party::pipe_read,    party::line_read,
    party::blocked_write, party::accept,    party::connect,      party::shared_read,
    party::datagram,      party::bare_wait, party::core_watcher, party::read_ahead,
    party::accept_ahead};

FAULT(Deadlines, LoseToEachKindOfReadyOperation) {
  for (const party kind : every_party) expect_all_served({kind}, 300);
  // No more fit in a receive buffer of the default size.
  expect_all_served({party::shared_datagram}, 100);
}

FAULT(Deadlines, LoseToAFewReadySockets) {
  for (const std::size_t size : {1, 21, 200}) expect_all_served({party::unix_read}, size);
}

FAULT(Deadlines, LoseToThousandsOfReadySockets) {
  for (const party kind : {party::unix_read, party::line_read, party::read_ahead})
    expect_all_served({kind}, 4500);
}
FAULT(Deadlines, LoseToThousandsOfEveryKind) { expect_all_served(every_party, 4500); }

FAULT(Deadlines, LoseToWhatBecameReadyWhileTheProcessWasStopped) {
  expect_all_served(every_party, 33, pause::stop_signal);
  expect_all_served(every_party, 1100, pause::stop_signal);
  expect_all_served({party::tcp_read, party::core_watcher}, 600, pause::stop_signal);
}

task<> pump(pipe_ends& link) {
  std::array<char, 1> byte{};
  for (;;) {
    (co_await link.writer.write_all("x")).value();
    (co_await link.reader.read_some(byte)).value();
  }
}

FAULT(Deadlines, AreNotPutOffForEverByWorkThatIsAlwaysReady) {
  loop own;
  std::deque<pipe_ends> links;
  event stop;
  int stopped = 0;
  while (links.size() < 300) links.push_back(make_link(own, every_link[links.size() % 3]));
  for (pipe_ends& each : links) {
    own.spawn([&, link = &each]() -> task<> {
      co_await any_of(pump(*link), stop.wait());
      ++stopped;
    });
  }
  EXPECT_EQ(own.run(with_timeout(10ms, forever())).error(), errc::timed_out);
  stop.set();
  run_until(own, [&] { return stopped == 300; });
}

}  // namespace
}  // namespace evloom
