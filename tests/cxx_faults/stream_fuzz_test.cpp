// Random operations that overlap, are cancelled and are closed under, against models of a stream
// and of a channel.
#include <algorithm>
#include <list>

#include "kit.hpp"

namespace evloom {
namespace {

// Runs operations as tasks, any of which can be cancelled.
class errands {
 public:
  explicit errands(dice& roll) : roll_(roll) {}

  void start(std::function<task<>()> work) {
    own.spawn(&errands::perform, this, stops_.emplace(stops_.end()), std::move(work));
  }
  void cancel_one() {
    if (!stops_.empty()) std::next(stops_.begin(), roll_.below(stops_.size()))->set();
  }
  void cancel_all() {
    for (event& stop : stops_) stop.set();
    run_until(own, [this] { return stops_.empty(); });
  }

 private:
  task<> perform(std::list<event>::iterator stop, const std::function<task<>()>& work) {
    co_await any_of(work(), stop->wait());
    stops_.erase(stop);
  }

  dice& roll_;
  std::list<event> stops_;

 public:
  loop own;
};

// What the reads gave, in the order of their starts, must be what the writes confirmed, in the
// order of theirs. With a relay, `copy` carries the bytes from one link to another.
class stream_game {
 public:
  explicit stream_game(unsigned seed) : roll_(seed), relayed_(roll_.one_in(2)) {
    for (pipe_ends* link : {&first_, &second_}) {
      const link_kind kind = every_link[roll_.below(every_link.size())];
      *link = make_link(tasks_.own, kind, roll_.one_in(3));
      if (kind == link_kind::unix_socket && roll_.one_in(2)) {
        set_option(link->writer.native(), SOL_SOCKET, SO_SNDBUF, 4096);
      }
    }
  }

  void play() {
    for (int step = 0; step < 150; ++step) {
      const std::size_t choice = roll_.below(10);
      if (choice < 2) start_write();
      if (choice == 2 || choice == 3 || choice == 4) start_read();
      if (choice == 5) tasks_.cancel_one();
      if (choice == 6 && relayed_) tasks_.start([this] { return relay(); });
      if (choice > 6) tasks_.own.run(yields(roll_.below(3)));
    }
    if (roll_.one_in(2)) first_.writer.close();
    tasks_.cancel_all();
    first_.writer.close();
    if (relayed_) tasks_.own.spawn(&stream_game::relay_the_rest, this);
    reads_.push_back(tasks_.own.run(read_everything(source())));
    first_.reader.close();
    second_.reader.close();
    tasks_.own.run();

    std::string written;
    std::string read;
    for (const write_record& each : writes_) written += each.bytes.substr(0, each.confirmed);
    for (const std::string& each : reads_) read += each;
    EXPECT_EQ(read.size(), written.size());
    EXPECT_TRUE(read == written);
  }

 private:
  struct write_record {
    std::string_view bytes;
    std::size_t confirmed = 0;
  };

  byte_stream& source() { return relayed_ ? second_.reader : first_.reader; }
  std::size_t some_size() { return 1 + roll_.below(roll_.among({10, 5000, largest_})); }

  void start_write() {
    static const std::string noise = pattern(600'000);
    const std::string_view bytes = std::string_view(noise).substr(roll_.below(300'000));
    tasks_.start([this, bytes = bytes.substr(0, some_size()), way = roll_.below(3)] {
      return write(bytes, way);
    });
  }

  void start_read() {
    tasks_.start([this, size = some_size()] { return read(size); });
  }

  task<> write(std::string_view bytes, std::size_t way) {
    std::size_t& confirmed = writes_.emplace_back(write_record{bytes}).confirmed;
    const std::size_t cut = roll_.below(bytes.size());
    const std::array<const_buffer, 2> pieces{bytes.substr(0, cut), bytes.substr(cut)};
    std::error_code error;
    if (way == 0) {
      const result<std::size_t> count = co_await first_.writer.write_some(bytes);
      confirmed = count.value_or(0);
      error = count.error();
    } else if (way == 1) {
      error = (co_await first_.writer.write_all(bytes, confirmed)).error();
    } else {
      error = (co_await first_.writer.write_all(pieces, confirmed)).error();
    }
    EXPECT_TRUE(!error || error == errc::closed) << error.message();
    EXPECT_TRUE(error || (way == 0 ? confirmed > 0 : confirmed == bytes.size()));
  }

  task<> read(std::size_t size) {
    std::string& kept = reads_.emplace_back();
    std::string room(size, '\0');
    const result<std::size_t> count = co_await source().read_some(room);
    EXPECT_TRUE(count || (count.error() == errc::end_of_stream && !first_.writer.is_open()));
    kept = room.substr(0, count.value_or(0));
  }

  task<> relay() {
    const auto permit = co_await relay_turn_.acquire();
    (co_await copy(relay_reader_, second_.writer)).value();
  }

  task<> relay_the_rest() {
    co_await relay();
    second_.writer.close();
  }

  dice roll_;
  bool relayed_;
  // Reading ahead suits small messages, and splicing large ones.
  std::size_t largest_ = roll_.among({100, 300'000, 300'000});
  pipe_ends first_;
  pipe_ends second_;
  buffered_reader relay_reader_{first_.reader};
  semaphore relay_turn_{1};
  std::deque<write_record> writes_;
  std::deque<std::string> reads_;
  errands tasks_{roll_};
};

FAULT(Fuzz, StreamsDeliverExactlyWhatWasConfirmed) {
  for (const unsigned seed : seeds(40)) {
    stream_game(seed).play();
    ASSERT_FALSE(::testing::Test::HasFailure()) << "seed " << seed;
  }
}

// Each move is settled before the next, so the model knows exactly who has been served.
template <class Channel>
class channel_game {
 public:
  explicit channel_game(unsigned seed) : roll_(seed), capacity_(roll_.below(4)) {}

  void play() {
    for (int number = 1; number <= 80 && !::testing::Test::HasFailure(); ++number) {
      const std::size_t choice = roll_.below(100);
      if (choice == 0) close();
      if (choice > 0 && choice < 20) cancel();
      if (choice >= 20) begin(number, choice % 2 == 0, choice < 40);
      settle(own_);
      EXPECT_EQ(fates_, expected_) << "move " << number;
      EXPECT_EQ(line_.size(), held_.size());
    }
  }

 private:
  // A fate is 0 while the operation waits, or the message that it moved, or one of these.
  static constexpr int refused = -1;
  static constexpr int closed = -2;

  static int fate_of(std::error_code error, int message) {
    if (!error) return message;
    return error == errc::closed ? closed : refused;
  }

  task<> send(int number) {
    const result<void> sent = co_await line_.send(number);
    fates_[number] = fate_of(sent.error(), number);
  }
  task<> receive(int number) {
    const result<int> got = co_await line_.receive();
    fates_[number] = fate_of(got.error(), got.value_or(0));
  }
  task<> perform(int number, bool sends) {
    task<> work = sends ? send(number) : receive(number);
    co_await any_of(std::move(work), stops_[number].wait());
  }

  void begin(int number, bool sends, bool at_once) {
    sends ? expect_send(number, at_once) : expect_receive(number, at_once);
    if (!at_once) return own_.spawn(&channel_game::perform, this, number, sends);
    if (sends) {
      fates_[number] = fate_of(line_.try_send(int{number}).error(), number);
    } else {
      const result<int> got = line_.try_receive();
      fates_[number] = fate_of(got.error(), got.value_or(0));
    }
  }

  static int take_first(std::deque<int>& queue) {
    const int first = queue.front();
    queue.pop_front();
    return first;
  }

  void expect_send(int number, bool at_once) {
    if (is_closed_) {
      expected_[number] = closed;
    } else if (!receivers_.empty()) {
      expected_[take_first(receivers_)] = expected_[number] = number;
    } else if (held_.size() < capacity_) {
      held_.push_back(expected_[number] = number);
    } else if (at_once) {
      expected_[number] = refused;
    } else {
      senders_.push_back(number);
    }
  }

  void expect_receive(int number, bool at_once) {
    if (!senders_.empty()) {
      const int sender = take_first(senders_);
      held_.push_back(expected_[sender] = sender);
    }
    if (!held_.empty()) {
      expected_[number] = take_first(held_);
    } else if (is_closed_ || at_once) {
      expected_[number] = is_closed_ ? closed : refused;
    } else {
      receivers_.push_back(number);
    }
  }

  void cancel() {
    std::deque<int>& queue = senders_.empty() ? receivers_ : senders_;
    if (queue.empty()) return;
    const auto victim = queue.begin() + static_cast<long>(roll_.below(queue.size()));
    stops_[*victim].set();
    queue.erase(victim);
  }

  void close() {
    line_.close();
    is_closed_ = true;
    while (!senders_.empty()) expected_[take_first(senders_)] = closed;
    while (!receivers_.empty()) expected_[take_first(receivers_)] = closed;
  }

  dice roll_;
  std::size_t capacity_;
  Channel line_{capacity_};
  std::array<event, 81> stops_;
  std::array<int, 81> fates_{};
  std::array<int, 81> expected_{};
  std::deque<int> held_;
  std::deque<int> senders_;
  std::deque<int> receivers_;
  bool is_closed_ = false;
  loop own_;
};

FAULT(Fuzz, ChannelsFollowTheModel) {
  for (const unsigned seed : seeds(60)) {
    seed % 2 == 0 ? channel_game<channel<int>>(seed).play()
                  : channel_game<shared_channel<int>>(seed).play();
    ASSERT_FALSE(::testing::Test::HasFailure()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace evloom
