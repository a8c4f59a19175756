#include "session.hpp"

#include <algorithm>

#include "evloom/compose.hpp"
#include "evloom/lowlevel.hpp"

namespace evloom::detail {
namespace {

// Whole records, which with their overhead fit a block of 128 KiB.
constexpr std::size_t largest_write_bytes = 7 * SSL3_RT_MAX_PLAIN_LENGTH;
// Reached only if a peer provokes alert after alert and reads none.
constexpr std::size_t most_output_bytes = 1 << 20;

// Straight from the descriptor if there is one, which needs no buffer to wait.
buffered_reader reader_of(streams::any_stream& lower) noexcept {
  if (byte_stream* const plain = lower.as_byte_stream()) return buffered_reader(*plain);
  return buffered_reader(lower);
}

}  // namespace

tls_session::tls_session(streams::any_stream lower, std::shared_ptr<tls::profile> settings,
                         std::string read_ahead)
    : lower_(std::move(lower)),
      input_(reader_of(lower_)),
      output_(lower_, most_output_bytes),
      read_ahead_(std::move(read_ahead)),
      engine_(std::move(settings), *this) {}

result<void> tls_session::emit(const_buffer bytes) noexcept {
  if (!established_) {
    try {
      flight_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return {};
    } catch (const std::bad_alloc&) {
      return std::errc::not_enough_memory;
    }
  }
  if (!encrypting_) stranded_.set();
  if (flight_.empty()) return output_.try_write(bytes);
  const std::string ticket = std::move(flight_);
  flight_.clear();
  return output_.try_write({ticket, bytes});
}

task<result<tls::stream>> tls_session::establish(streams::any_stream lower,
                                                 result<std::shared_ptr<tls::profile>> settings,
                                                 std::optional<std::string> name,
                                                 std::string read_ahead) {
  if (!settings) co_return settings.error();
  const duration limit = (*settings)->handshake_limit();
  tls::stream secured;
  secured.session_ =
      std::make_unique<tls_session>(std::move(lower), std::move(*settings), std::move(read_ahead));
  tls_session& self = *secured.session_;
  result<void> outcome = name ? self.engine_.call_server(*name) : result<void>();
  if (outcome) outcome = co_await with_timeout(limit, self.shake_hands());
  if (!outcome) co_return outcome.error();
  co_return secured;
}

task<result<void>> tls_session::shake_hands() {
  for (;;) {
    const result<bool> done = engine_.shake_hands();
    established_ = done.value_or(false);
    if (established_ && engine_.ends_with_ticket()) co_return result<void>();

    result<void> moved = output_.try_write(flight_);
    std::string().swap(flight_);
    if (!done) {
      co_await send_alert();
      co_return done.error();
    }
    if (moved) moved = co_await output_.flush();
    if (!moved || established_) co_return moved;
    moved = co_await receive();
    if (!moved) co_return moved;
  }
}

// Tells the peer why the engine has failed, if the stream below takes that without delay.
task<> tls_session::send_alert() {
  constexpr std::chrono::milliseconds patience(100);
  (void)co_await with_timeout(patience, output_.flush());
}

// May end with nothing new. The caller asks the engine again in any case.
task<result<void>> tls_session::receive() {
  std::optional<semaphore::permit> turn = receive_turn_.try_acquire();
  if (!turn) {
    const unsigned seen = arrivals_;
    turn = co_await receive_turn_.acquire();
    if (arrivals_ != seen) co_return result<void>();
  }

  std::optional<result<void>> filled;
  if (stranded_.is_set()) {
    // An error stays in output_, for the next write to report.
    auto ended = co_await any_of(input_.fill(), output_.flush());
    filled = std::get<0>(ended);
    if (std::get<1>(ended) && output_.size() == 0) stranded_.reset();
  } else {
    auto ended = co_await any_of(input_.fill(), stranded_.wait());
    filled = std::get<0>(ended);
  }
  if (!filled) co_return result<void>();
  ++arrivals_;
  if (filled->error() == errc::end_of_stream) co_return errc::truncated;
  co_return *filled;
}

task<result<std::size_t>> tls_session::read_some(mutable_buffer buffer) {
  std::optional<semaphore::permit> turn = read_turn_.try_acquire();
  if (!turn) turn = co_await read_turn_.acquire();
  if (buffer.size() == 0) co_return 0;
  for (;;) {
    const result<std::size_t> count = engine_.decrypt(buffer);
    if (!count && engine_.failed()) co_await send_alert();
    if (!count || *count != 0) co_return count;
    const result<void> more = co_await receive();
    if (!more) co_return more.error();
  }
}

task<result<void>> tls_session::until_readable() {
  std::optional<semaphore::permit> turn = read_turn_.try_acquire();
  if (!turn) turn = co_await read_turn_.acquire();
  for (;;) {
    const result<bool> readable = engine_.has_plain_text();
    if (!readable && engine_.failed()) co_await send_alert();
    if (!readable || *readable) co_return readable.error();
    const result<void> more = co_await receive();
    if (!more) co_return more;
  }
}

task<result<std::size_t>> tls_session::write_some(const_buffer buffer, bool has_turn) {
  std::optional<semaphore::permit> turn = write_turn_.try_acquire();
  if (!turn && !has_turn) turn = co_await write_turn_.acquire();
  if (buffer.size() == 0) co_return 0;
  const result<void> cleared = co_await output_.flush();
  if (!cleared) co_return cleared.error();

  for (;;) {
    encrypting_ = true;
    const result<std::size_t> count =
        engine_.encrypt({buffer.data(), std::min(buffer.size(), largest_write_bytes)});
    encrypting_ = false;
    if (!count) co_return count;
    if (*count != 0) {
      const std::optional<result<void>> sent = co_await lowlevel::catch_cancel(output_.flush());
      if (!sent) stranded_.set();
      if (sent && !*sent) co_return sent->error();
      co_return count;
    }
    const result<void> more = co_await receive();
    if (!more) co_return more.error();
  }
}

task<result<void>> tls_session::write_all(const_buffer buffer, std::size_t* written) {
  std::optional<semaphore::permit> turn = write_turn_.try_acquire();
  if (!turn) turn = co_await write_turn_.acquire();
  while (buffer.size() != 0) {
    const result<std::size_t> count = co_await write_some(buffer, true);
    if (!count) co_return count.error();
    if (written != nullptr) *written += *count;
    buffer = {buffer.data() + *count, buffer.size() - *count};
  }
  // If the last piece was cancelled, this is too, so success means that everything has gone.
  if (stranded_.is_set()) co_return co_await output_.flush();
  co_return result<void>();
}

task<result<void>> tls_session::flush() { co_return co_await output_.flush(); }

task<result<void>> tls_session::finish_writing() {
  const semaphore::permit turn = co_await write_turn_.acquire();
  const result<void> cleared = co_await output_.flush();
  if (!cleared) co_return cleared;
  for (;;) {
    encrypting_ = true;
    const result<bool> said = engine_.say_goodbye();
    encrypting_ = false;
    if (!said) co_return said.error();
    if (*said) break;
    const result<void> more = co_await receive();
    if (!more) co_return more;
  }
  const std::optional<result<void>> sent = co_await lowlevel::catch_cancel(output_.flush());
  if (sent) co_return *sent;
  stranded_.set();
  // Passes the cancellation on.
  co_return co_await output_.flush();
}

}  // namespace evloom::detail
