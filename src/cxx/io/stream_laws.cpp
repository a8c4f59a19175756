// Each law has a round of its own, which relies only on the laws before it, so that a wrong or
// missing byte can be blamed on one.
#include "evloom/stream_laws.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "evloom/compose.hpp"
#include "evloom/sync.hpp"

namespace evloom::stream_laws {
namespace {

constexpr std::size_t largest_piece_bytes = 200'000;
constexpr std::size_t pieces_in_a_round = 48;
// More than the kernel buffers for a loopback connection.
constexpr std::size_t most_bytes_to_fill = 32 << 20;
// After this many cancellations in a row the other end is taken to be standing still.
constexpr int most_fruitless_attempts = 8;
constexpr std::size_t unknown = std::numeric_limits<std::size_t>::max();

const char* text_of(law broken) noexcept {
  switch (broken) {
    case law::delivery: return "bytes must arrive once each, in order";
    case law::cancelled_read: return "a cancelled read must consume nothing";
    case law::cancelled_write: return "a cancelled write must write only what it reports";
    case law::flush: return "bytes may be held back only until flush";
    case law::ending: return "after finish_writing the peer must read every byte, and then the end";
  }
  return "";
}

task<> pass_iterations(std::size_t count) {
  while (count-- != 0) co_await yield();
}

class checker {
 public:
  checker(streams::any_stream& writer, streams::any_stream& reader, options settings)
      : writer_(writer), reader_(reader), settings_(settings), random_(settings.seed) {
    noise_.resize(2 * largest_piece_bytes);
    for (char& byte : noise_) byte = static_cast<char>(random_());
    scratch_.resize(largest_piece_bytes);
  }

  task<std::optional<violation>> run() {
    for (const law each :
         {law::flush, law::delivery, law::cancelled_read, law::cancelled_write, law::ending}) {
      round_ = each;
      written_.clear();
      read_.clear();
      compared_ = 0;
      total_ = unknown;
      can_end_ = false;
      co_await any_of(all_of(write_round(), read_round()), broke_.wait(), watch_progress());
      if (found_) break;
    }
    co_return found_;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::size_t piece_size() {
    constexpr std::array<std::size_t, 4> bounds{4, 300, 20'000, largest_piece_bytes};
    const std::size_t bound = bounds.at(below(bounds.size()));
    return 1 + below(bound);
  }

  // Never the same twice, which exposes a stream that counts on a cancelled write being repeated.
  std::string_view piece(std::size_t size) {
    return std::string_view(noise_).substr(below(largest_piece_bytes), size);
  }

  void report(law broken, const std::string& seen) {
    if (found_) return;
    found_ = violation{broken, std::string(text_of(broken)) + ", but " + seen + " (seed " +
                                   std::to_string(settings_.seed) + ')'};
    broke_.set();
  }

  bool succeeded(const char* operation, std::error_code error) {
    if (error) report(round_, std::string(operation) + " failed: " + error.message());
    return !error;
  }

  // Adds the bytes that an operation says it has moved to `log`.
  void note(const char* operation, const result<std::size_t>& count, std::string_view bytes,
            std::string& log) {
    if (!succeeded(operation, count.error())) return;
    if (*count > bytes.size() || (*count == 0 && !bytes.empty())) {
      return report(law::delivery, std::string(operation) + " gave " + std::to_string(*count) +
                                       " for a buffer of " + std::to_string(bytes.size()));
    }
    log.append(bytes.substr(0, *count));
    ++steps_;
    const std::size_t common = std::min(written_.size(), read_.size());
    const auto [wrong, _] = std::mismatch(read_.begin() + compared_, read_.begin() + common,
                                          written_.begin() + compared_);
    compared_ = wrong - read_.begin();
    if (compared_ == common) return;
    report(round_ == law::flush ? law::delivery : round_,
           "byte " + std::to_string(compared_) + " is not the one that was written");
  }

  task<> watch_progress() {
    for (std::size_t seen = unknown; seen != steps_;) {
      seen = steps_;
      co_await sleep_for(settings_.patience);
    }
    report(round_, "it stands still with " + std::to_string(written_.size()) +
                       " bytes written and " + std::to_string(read_.size()) + " read");
  }

  task<> write_patiently(std::string_view bytes) {
    if (below(2) == 0) {
      const result<std::size_t> count = co_await writer_.write_some(bytes);
      co_return note("write_some", count, bytes, written_);
    }
    const result<void> done = co_await writer_.write_all(bytes);
    if (succeeded("write_all", done.error())) note("write_all", bytes.size(), bytes, written_);
  }

  // Gives whether any byte was taken.
  task<bool> write_hastily(std::string_view bytes) {
    const std::size_t before = written_.size();
    if (below(4) != 0) {
      const auto ended = co_await any_of(writer_.write_some(bytes), pass_iterations(below(4)));
      if (const auto& count = std::get<0>(ended)) note("write_some", *count, bytes, written_);
    } else {
      std::size_t count = 0;
      const auto ended =
          co_await any_of(writer_.write_all(bytes, count), pass_iterations(below(4)));
      if (const auto& done = std::get<0>(ended)) succeeded("write_all", done->error());
      if (count != 0) note("write_all", count, bytes, written_);
    }
    co_return written_.size() != before;
  }

  // A write is sure to be cancelled midway only once nothing more fits.
  task<> write_with_cancellations() {
    for (int fruitless = 0;
         fruitless < most_fruitless_attempts && written_.size() < most_bytes_to_fill && !found_;) {
      const bool took = co_await write_hastily(piece(largest_piece_bytes - below(1000)));
      fruitless = took ? 0 : fruitless + 1;
    }
    may_read_.set();
    for (std::size_t index = 0; index < 2 * pieces_in_a_round && !found_; ++index) {
      co_await write_hastily(piece(piece_size()));
      if (below(8) == 0) co_await any_of(writer_.flush(), pass_iterations(below(3)));
    }
  }

  task<> write_round() {
    if (round_ == law::cancelled_write) co_await write_with_cancellations();
    if (round_ == law::delivery) co_await write_patiently({});
    if (round_ == law::delivery || round_ == law::cancelled_read) {
      for (std::size_t index = 0; index < pieces_in_a_round && !found_; ++index) {
        co_await write_patiently(piece(piece_size()));
        if (below(2) == 0) continue;
        const result<void> flushed = co_await writer_.flush();
        succeeded("flush", flushed.error());
        co_await pass_iterations(below(6));
      }
    }

    // Any surplus or loss before them shifts these last bytes.
    const std::string_view last = piece(16);
    total_ = written_.size() + last.size();
    const result<void> done = co_await writer_.write_all(last);
    if (succeeded("write_all", done.error())) note("write_all", last.size(), last, written_);
    if (round_ == law::ending) {
      const result<void> finished = co_await writer_.finish_writing();
      can_end_ = finished.error() != std::errc::operation_not_supported;
      if (can_end_) succeeded("finish_writing", finished.error());
      finished_.set();
      if (can_end_) co_return;
    }
    const result<void> flushed = co_await writer_.flush();
    succeeded("flush", flushed.error());
  }

  task<result<std::size_t>> read_once(std::size_t size) {
    if (size != 0 && below(4) == 0) {
      const result<void> readable = co_await reader_.until_readable();
      if (!readable) co_return readable.error();
    }
    co_return co_await reader_.read_some({scratch_.data(), size});
  }

  task<> read_round() {
    if (round_ == law::cancelled_write) co_await may_read_.wait();
    if (round_ == law::delivery) {
      const result<std::size_t> count = co_await read_once(0);
      note("read_some", count, {}, read_);
    }
    for (int fruitless = 0; read_.size() < total_ && !found_;) {
      const std::string_view room(scratch_.data(), piece_size());
      std::optional<result<std::size_t>> count;
      if (round_ == law::cancelled_read && fruitless < most_fruitless_attempts) {
        auto ended = co_await any_of(read_once(room.size()), pass_iterations(below(4)));
        count = std::get<0>(ended);
      } else {
        count = co_await read_once(room.size());
      }
      fruitless = count ? 0 : fruitless + 1;
      if (count) note("read_some", *count, room, read_);
    }
    if (read_.size() > total_) report(round_, "more was read than was written");
    if (round_ == law::ending) co_await read_the_end();
  }

  task<> read_the_end() {
    co_await finished_.wait();
    for (int time = 0; time < 2 && can_end_; ++time) {
      const result<std::size_t> count = co_await read_once(1);
      if (count.error() == errc::end_of_stream) continue;
      report(law::ending,
             "read_some gave " + (count ? std::to_string(*count) : count.error().message()));
    }
  }

  streams::any_stream& writer_;
  streams::any_stream& reader_;
  options settings_;
  std::mt19937_64 random_;
  std::string noise_;
  std::string scratch_;
  std::optional<violation> found_;
  event broke_;
  event may_read_;
  event finished_;
  std::size_t steps_ = 0;

  law round_ = law::flush;
  std::string written_;
  std::string read_;
  std::size_t compared_ = 0;
  // The length of the round, known from just before its last bytes are written.
  std::size_t total_ = unknown;
  bool can_end_ = false;
};

}  // namespace

task<std::optional<violation>> check(streams::any_stream writer, streams::any_stream reader,
                                     options settings) {
  checker trial(writer, reader, settings);
  co_return co_await trial.run();
}

}  // namespace evloom::stream_laws
