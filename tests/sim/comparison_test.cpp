// The simulation answers as the kernel does, step by step. Full buffers are left out, since their
// sizes are the kernel's own affair.
#include "sim/player.hpp"

namespace evloom {
namespace {

enum class family : std::uint8_t { internet, unix_domain, pipe };

// While the port is taken on one address, no other program can have it on all. The addresses
// themselves are this process's own, by its id.
std::vector<address> places_for(const player& on, family kind, std::uint16_t port) {
  const auto id = static_cast<unsigned>(getpid());
  std::vector<address> all;
  for (unsigned index = 0; index != 3; ++index) {
    const std::string number = std::to_string(index);
    const std::string host = "127." + std::to_string(1 + (id >> 16) + 65 * index) + '.' +
                             std::to_string(id >> 8 & 255) + '.' + std::to_string(id & 255);
    const std::string name = (index == 0 ? "unix:@" : "unix:") + on.folder + '/' + number;
    all.push_back(
        address::parse(kind == family::internet ? host + ':' + std::to_string(port) : name)
            .value());
  }
  return all;
}

class stream_game {
 public:
  stream_game(player& on, family kind) : on_(on), kind_(kind) {}

  task<> play() {
    const listener reserved = (co_await listen("127.0.0.1:0")).value();
    places_ = places_for(on_, kind_, reserved.local_address()->port());
    while (on_.goes_on()) {
      // Mostly the first pair, so that its history gets long.
      const std::size_t slot = on_.among({0, 0, 0, 1, 1, 1, 2, 3});
      if (on_.below(ends_[0].is_open() || ends_[1].is_open() ? 8 : 1) == 0) {
        co_await open(slot & 2);
      } else {
        co_await use(slot);
      }
      co_await on_.settle();
    }
    // A reset leaves no port in TIME_WAIT.
    for (connection& each : ends_) each.reset();
  }

 private:
  void take(std::size_t slot, byte_stream made) {
    static_cast<byte_stream&>(ends_[slot]) = std::move(made);
    writes_[slot] = 0;
  }

  task<> open(std::size_t slot) {
    const std::size_t place = on_.among({0, 1, 1, 1, 1, 2});
    const std::string where = std::to_string(place);
    const std::size_t choice = on_.below(12);
    if (kind_ == family::pipe) {
      pipe_ends made = make_pipe().value();
      take(slot, std::move(made.reader));
      take(slot + 1, std::move(made.writer));
      on_.say("pipe " + std::to_string(slot), {});
    } else if (choice < 3) {
      result<listener> made = co_await listen(places_[place]);
      on_.say("listen at " + where, made.error());
      if (made) doors_[place] = std::move(*made);
    } else if (choice < 7) {
      result<connection> made = co_await with_timeout(on_.patience(), connect(places_[place]));
      on_.say("connect " + std::to_string(slot) + " to " + where, made.error());
      if (made) take(slot, std::move(*made));
    } else if (choice < 11) {
      result<connection> made = co_await with_timeout(on_.patience(), doors_[place].accept());
      on_.say("accept " + std::to_string(slot + 1) + " at " + where, made.error());
      if (made) take(slot + 1, std::move(*made));
    } else if (kind_ == family::unix_domain && place == 1 && on_.below(2) == 0) {
      const result<void> removed = co_await file_system::remove(on_.folder + "/1");
      on_.say("remove 1", removed.error());
    } else {
      doors_[place].close();
      on_.say("stop listening at " + where, {});
    }
  }

  task<> use(std::size_t slot) {
    // Past its first window, TCP waits for acknowledgements that a timer may delay.
    constexpr int most_writes = 7;
    connection& end = ends_[slot];
    const std::string name = std::to_string(slot);
    const std::size_t choice = on_.below(kind_ == family::pipe ? 13 : 17);
    if (!end.is_open() && on_.below(8) != 0) {
      co_await open(slot & 2);
    } else if (choice < 5 && writes_[slot]++ < most_writes) {
      const std::string bytes = on_.bytes();
      const result<void> sent = co_await with_timeout(on_.patience(), end.write_all(bytes));
      on_.say("write " + std::to_string(bytes.size()) + " to " + name, sent.error());
    } else if (choice < 11) {
      std::string room(on_.among({0, 1, 500, 30000, 30000}), '\0');
      const auto count = co_await with_timeout(on_.patience(), end.read_some(room));
      on_.say_read("read " + name, count, room);
    } else if (choice == 11) {
      const result<void> ready = co_await with_timeout(on_.patience(), end.until_readable());
      on_.say("wait for " + name, ready.error());
    } else if (choice == 12) {
      end.close();
      on_.say("close " + name, {});
    } else if (choice == 13) {
      end.reset();
      on_.say("reset " + name, {});
    } else if (choice == 14) {
      on_.say("ask " + name + " for its address", end.local_address().error());
    } else {
      on_.say("half-close " + name, end.shutdown_write().error());
    }
  }

  player& on_;
  family kind_;
  std::vector<address> places_;
  std::array<listener, 3> doors_;
  std::array<connection, 4> ends_;
  std::array<int, 4> writes_{};
};

task<> play_streams(player& on, family kind) {
  stream_game game(on, kind);
  co_await game.play();
}

task<> play_datagrams(player& on, family kind) {
  // A Unix socket holds about ten.
  constexpr int most_unread = 9;
  const datagram_socket reserved = (co_await datagram_socket::bind("127.0.0.1:0")).value();
  const std::vector<address> places = places_for(on, kind, reserved.local_address()->port());
  const auto name_of = [&](const address& where) {
    return std::to_string(std::find(places.begin(), places.end(), where) - places.begin());
  };
  std::array<datagram_socket, 3> sockets;
  for (int unread = 0; on.goes_on();) {
    const std::size_t slot = on.below(3);
    const address& other = places[on.below(3)];
    datagram_socket& socket = sockets[slot];
    const std::string name = std::to_string(slot);
    const std::size_t choice = on.below(socket.is_open() || on.below(8) == 0 ? 20 : 1);
    if (choice == 0) {
      result<datagram_socket> made = co_await datagram_socket::bind(other);
      on.say("bind " + name + " to " + name_of(other), made.error());
      if (made) socket = std::move(*made);
    } else if (choice < 3) {
      on.say("connect " + name + " to " + name_of(other), socket.set_peer(other).error());
    } else if (choice == 3) {
      socket.close();
      on.say("close " + name, {});
    } else if (choice == 4) {
      const result<address> peer = socket.peer_address();
      on.say("ask " + name + " for its peer", peer.error(), name_of(peer.value_or({})));
    } else if (choice == 5 && kind == family::unix_domain) {
      const result<void> removed = co_await file_system::remove(on.folder + "/1");
      on.say("remove 1", removed.error());
    } else if (choice < 13 && unread < most_unread) {
      const std::string bytes = choice == 5 ? std::string(65508, 'x') : on.bytes();
      const address to = on.below(2) == 0 ? other : address();
      const result<void> sent = co_await with_timeout(on.patience(), socket.send(bytes, to));
      on.say("send " + std::to_string(bytes.size()) + " from " + name + " to " + name_of(to),
             sent.error());
      unread += sent ? 1 : 0;
    } else {
      std::string room(on.among({0, 1, 700, 4000}), '\0');
      const auto got = co_await with_timeout(on.patience(), socket.receive(room));
      on.say("receive " + std::to_string(room.size()) + " on " + name, got.error(),
             !got ? ""
                  : player::digest(room.substr(0, got->size)) + " from " + name_of(got->sender) +
                        (got->truncated ? ", cut" : ""));
      unread -= got ? 1 : 0;
    }
    co_await on.settle();
  }
}

class file_game {
 public:
  // It is deep enough that no path can leave the scratch folder.
  explicit file_game(player& on) : on_(on), base_(on.folder + "/0/1/2/3/") {}

  task<> play() {
    (co_await file_system::make_directories(base_)).value();
    root_ = (co_await file_system::directory::open(base_)).value();
    while (on_.goes_on()) {
      const std::size_t slot = on_.below(2);
      if (on_.below(files_[slot].is_open() ? 2 : 16) == 0) {
        co_await use_file(files_[slot], ' ' + std::to_string(slot));
      } else {
        co_await use_path(slot);
      }
    }
  }

 private:
  std::string any_path() {
    const std::array<std::string, 4> odd{".", "..", std::string(256, 'n'), "a/"};
    std::string path;
    for (std::size_t left = on_.among({1, 1, 1, 1, 2, 2, 3}); left != 0; --left) {
      path += on_.below(8) == 0 ? odd[on_.below(4)] : std::string(1, "aabbc"[on_.below(5)]);
      if (left != 1 || on_.below(12) == 0) path += '/';
    }
    return path;
  }

  void say_status(const std::string& step, const result<file_system::status>& found) {
    const file_system::status status = found.value_or({});
    const bool is_file = status.kind == file_system::type::file;
    on_.say(step, found.error(),
            (is_file ? std::to_string(status.size) + " bytes" : "no file") + ", mode " +
                std::to_string(status.permissions));
  }

  task<> use_path(std::size_t slot) {
    const std::string name = any_path();
    const std::string path = base_ + name;
    const std::size_t choice = on_.below(15);
    if (choice < 4) {
      const std::size_t mode = on_.below(6);
      auto opening = mode == 5 ? root_.open_file(name) : file::open(path, open_mode(mode), 0662);
      result<file> made = co_await std::move(opening);
      on_.say("open " + name + " as " + std::to_string(slot) + " in mode " + std::to_string(mode),
              made.error());
      if (made) files_[slot] = std::move(*made);
    } else if (choice == 4) {
      const auto found = co_await file_system::stat(path);
      say_status("stat " + name, found);
    } else if (choice == 5) {
      const auto found = co_await file_system::list(path);
      std::string names;
      for (const file_system::entry& each : found.value_or({})) {
        names += each.name + (each.kind == file_system::type::directory ? "/ " : " ");
      }
      on_.say("list " + name, found.error(), names);
    } else {
      const std::string other = any_path();
      change chosen = change_to(path, other, choice);
      const result<void> done = co_await std::move(chosen.second);
      // Kernels differ in whether they see a file's final slash before the rest of a rename's
      // faults.
      const bool has_slash = choice > 12 && (name.ends_with('/') || other.ends_with('/'));
      const bool may_differ = has_slash && done.error() == std::errc::directory_not_empty;
      on_.say(name + ": " + chosen.first,
              may_differ ? std::make_error_code(std::errc::not_a_directory) : done.error());
    }
  }

  using change = std::pair<std::string, task<result<void>>>;

  change change_to(const std::string& path, const std::string& other, std::size_t choice) {
    switch (choice) {
      case 6: return {"make a directory", file_system::make_directory(path)};
      case 7: return {"make directories", file_system::make_directories(path, 0750)};
      case 8: return {"cut to 9", file_system::truncate(path, 9)};
      case 9: return {"sync the directory", file_system::sync_directory(path)};
      case 10: return {"replace", file_system::replace(path, "replaced")};
      case 11:
      case 12: return {"remove", file_system::remove(path)};
      default: return {"rename to " + other, file_system::rename(path, base_ + other)};
    }
  }

  task<> use_file(file& open, std::string name) {
    const std::size_t offset = on_.among({0, 1, 29, 700, 5000, SIZE_MAX});
    const std::string at = " at " + std::to_string(offset);
    std::string bytes = on_.bytes();
    const std::string size = ' ' + std::to_string(bytes.size());
    const std::size_t choice = on_.below(13);
    if (choice < 2) {
      const result<void> done = co_await open.write_all(bytes);
      on_.say("write" + size + " to" + name, done.error());
    } else if (choice < 4) {
      const result<std::size_t> count = co_await open.read_some(bytes);
      on_.say_read("read" + name, count, bytes);
    } else if (choice < 6) {
      const result<std::size_t> count = co_await open.read_at(offset, bytes);
      on_.say_read("read" + name + at, count, bytes);
    } else if (choice < 8) {
      const result<void> done = co_await open.write_at(offset, bytes);
      on_.say("write" + size + " to" + name + at, done.error());
    } else if (choice == 8) {
      on_.say("seek" + name + at, open.seek(offset).error());
    } else if (choice == 9) {
      say_status("stat" + name, open.stat());
    } else if (choice == 10) {
      const result<void> done = co_await open.truncate(offset);
      on_.say("truncate" + name + at, done.error());
    } else {
      auto operation = choice == 11 ? open.sync() : open.close_checked();
      const result<void> done = co_await std::move(operation);
      on_.say((choice == 11 ? "sync" : "close") + name, done.error());
    }
  }

  player& on_;
  std::string base_;
  file_system::directory root_;
  std::array<file, 2> files_;
};

task<> play_files(player& on) {
  file_game game(on);
  co_await game.play();
}

TEST(Comparison, Tcp) {
  compare_worlds(30, [](player& on) { return play_streams(on, family::internet); });
}

TEST(Comparison, UnixStreams) {
  compare_worlds(20, [](player& on) { return play_streams(on, family::unix_domain); });
}

TEST(Comparison, Pipes) {
  compare_worlds(5, [](player& on) { return play_streams(on, family::pipe); });
}

TEST(Comparison, Udp) {
  compare_worlds(15, [](player& on) { return play_datagrams(on, family::internet); });
}

TEST(Comparison, UnixDatagrams) {
  compare_worlds(20, [](player& on) { return play_datagrams(on, family::unix_domain); });
}

TEST(Comparison, FilesAndPaths) { compare_worlds(15, play_files); }

}  // namespace
}  // namespace evloom
