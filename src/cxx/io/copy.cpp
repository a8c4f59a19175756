// Copying to a descriptor. Bulk data from another descriptor passes through a conduit.
#include "io/copy.hpp"

#include "evloom/reader.hpp"
#include "io/requests.hpp"

namespace evloom::detail {

class descriptor_copy {
 public:
  static task<result<std::uint64_t>> run(buffered_reader& from, byte_stream& to);
  static task<result<bool>> run_once(byte_stream& source, byte_stream& to);

 private:
  // Less than this costs less to copy than to splice.
  static constexpr std::size_t bulk_bytes = 16 << 10;

  // What is left in the conduit goes to the reader, however the task ends.
  class loan {
   public:
    explicit loan(buffered_reader& reader) noexcept
        : pipe(loop_parts::current()->io->borrow_conduit()), reader_(reader) {}
    loan(const loan&) = delete;
    loan& operator=(const loan&) = delete;
    ~loan() {
      if (pipe == nullptr) return;
      reader_.begin_ = 0;
      reader_.end_ = pipe->give_back(reader_.storage_);
    }

    conduit* const pipe;

   private:
    buffered_reader& reader_;
  };

  static bool suits_conduit(const descriptor_state* state) noexcept {
    return state != nullptr && !state->traits.may_block &&
           (state->kind == medium::socket || state->kind == medium::pipe);
  }

  // The tail of a large message is small, and says nothing of the next.
  static bool stays_in_bulk(descriptor_state* source, std::size_t moved) noexcept {
    constexpr int small_splices_to_stop = 3;
    if (source == nullptr) return false;
    if (moved >= bulk_bytes) source->small_reads = 0;
    return moved >= bulk_bytes || ++source->small_reads < small_splices_to_stop;
  }

  static byte_stream& source_of(buffered_reader& reader) noexcept {
    return *static_cast<byte_stream*>(reader.source_);
  }

  static bool should_splice(buffered_reader& from, byte_stream& to) noexcept {
    return from.streaming_ && from.fill_from_layer_ == nullptr &&
           suits_conduit(state_of(source_of(from))) && suits_conduit(state_of(to)) &&
           state_of(source_of(from))->is_unstocked();
  }

  static task<result<bool>> splice_once(buffered_reader& from, byte_stream& to,
                                        std::uint64_t& total);
  static task<result<void>> splice_bulk(buffered_reader& from, byte_stream& to,
                                        std::uint64_t& total);

  static task<result<void>> step(buffered_reader& from, byte_stream& to, std::uint64_t& total,
                                 bool splices) {
    return splices ? splice_bulk(from, to, total) : from.fill();
  }
};

// Gives whether to go on. If not, plain reading takes over, and finds the end if it has come.
task<result<bool>> descriptor_copy::splice_once(buffered_reader& from, byte_stream& to,
                                                std::uint64_t& total) {
  const loan borrowed(from);
  conduit* const pipe = borrowed.pipe;
  if (pipe == nullptr) co_return false;
  const auto fill = [pipe](descriptor_state& state) { return pipe->fill_from(state); };
  const auto drain = [pipe](descriptor_state& state) { return pipe->drain_to(state); };
  result<std::size_t> moved =
      co_await request(state_of(source_of(from)), io_kind::other_reading, "splice from", fill);
  from.streaming_ = moved.value_or(0) != 0 && stays_in_bulk(state_of(source_of(from)), *moved);
  while (moved && pipe->held() != 0) {
    moved = co_await request(state_of(to), io_kind::other_writing, "splice to", drain);
    total += moved.value_or(0);
  }
  if (!moved && !is_unsupported(moved.error())) co_return moved.error();
  co_return moved&& from.streaming_;
}

task<result<void>> descriptor_copy::splice_bulk(buffered_reader& from, byte_stream& to,
                                                std::uint64_t& total) {
  const buffered_reader::filling busy(from);
  if (!busy.permission()) co_return busy.permission();
  for (;;) {
    // Waiting each time keeps no conduit from others, and gives other connections their turn.
    const result<void> ready = co_await source_of(from).until_readable();
    if (!ready) co_return ready;
    const result<bool> more = co_await splice_once(from, to, total);
    if (!more.value_or(false)) co_return more.error();
  }
}

task<result<bool>> descriptor_copy::run_once(byte_stream& source, byte_stream& to) {
  buffered_reader from(source);
  from.streaming_ = true;
  std::uint64_t total = 0;
  if (should_splice(from, to)) {
    const result<bool> more = co_await splice_once(from, to, total);
    if (!more || (total != 0 && from.buffered().empty())) co_return more;
  }
  if (from.buffered().empty()) {
    const result<void> filled = co_await from.fill();
    if (!filled) co_return filled.error();
  }
  const result<void> written = co_await to.write_all(from.buffered());
  if (!written) co_return written.error();
  co_return from.streaming_;
}

task<result<std::uint64_t>> descriptor_copy::run(buffered_reader& from, byte_stream& to) {
  std::uint64_t total = 0;
  for (bool spliced = false;;) {
    if (from.buffered().empty()) {
      spliced = !spliced && should_splice(from, to);
      const result<void> filled = co_await step(from, to, total, spliced);
      if (filled.error() == errc::end_of_stream) co_return total;
      if (!filled) co_return filled.error();
      continue;
    }
    const result<std::size_t> written = co_await to.write_some(from.buffered());
    if (!written) co_return written.error();
    from.consume(*written);
    total += *written;
  }
}

task<result<std::uint64_t>> copy_to_descriptor(buffered_reader& from, byte_stream& to) {
  return descriptor_copy::run(from, to);
}

task<result<bool>> copy_burst(byte_stream& from, byte_stream& to) {
  return descriptor_copy::run_once(from, to);
}

}  // namespace evloom::detail
