// Copying to a descriptor. Bulk data from another descriptor passes through a conduit.
#include "io/copy.hpp"

#include "evloom/reader.hpp"
#include "io/requests.hpp"

namespace evloom::detail {

class descriptor_copy {
 public:
  // A burst is what one read brings, from a source that is known to be readable.
  enum class extent : std::uint8_t { whole_stream, one_burst };

  static task<result<std::uint64_t>> run(buffered_reader& from, byte_stream& to, extent wanted);
  static task<result<bool>> run_burst(byte_stream& source, byte_stream& to);

 private:
  static constexpr std::size_t bytes_in_a_turn = 1 << 20;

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
    if (moved < bulk_bytes && ++source->small_splices < small_splices_to_stop) return true;
    source->small_splices = 0;
    return moved >= bulk_bytes;
  }

  static byte_stream& source_of(buffered_reader& reader) noexcept {
    return *static_cast<byte_stream*>(reader.source_);
  }

  static bool should_splice(buffered_reader& from, byte_stream& to) noexcept {
    return from.streaming_ && from.fill_from_layer_ == nullptr &&
           suits_conduit(state_of(source_of(from))) && suits_conduit(state_of(to)) &&
           state_of(source_of(from))->is_unstocked();
  }

  static task<result<void>> splice(buffered_reader& from, byte_stream& to, extent wanted,
                                   std::uint64_t& total);

  static task<result<void>> step(buffered_reader& from, byte_stream& to, extent wanted,
                                 std::uint64_t& total, bool splices) {
    return splices ? splice(from, to, wanted, total) : from.fill();
  }
};

// One turn's worth. It may move nothing, and then leaves the reason for a plain read to find.
task<result<void>> descriptor_copy::splice(buffered_reader& from, byte_stream& to, extent wanted,
                                           std::uint64_t& total) {
  const buffered_reader::filling busy(from);
  if (!busy.permission()) co_return busy.permission();
  if (wanted == extent::whole_stream) {
    // Waiting each time keeps no conduit from others, and gives other connections their turn.
    const result<void> ready = co_await source_of(from).until_readable();
    if (!ready) co_return ready;
  }
  const loan borrowed(from);
  conduit* const pipe = borrowed.pipe;
  if (pipe == nullptr) co_return result<void>();
  const auto fill = [pipe](descriptor_state& state) { return pipe->fill_from(state); };
  const auto drain = [pipe](descriptor_state& state) { return pipe->drain_to(state); };
  const auto take = [&] {
    return request(state_of(source_of(from)), io_kind::other_reading, "splice from", fill);
  };
  result<std::size_t> moved = co_await take();
  from.streaming_ = moved.value_or(0) != 0 && stays_in_bulk(state_of(source_of(from)), *moved);
  for (const std::uint64_t enough = total + bytes_in_a_turn; moved && pipe->held() != 0;) {
    moved = co_await request(state_of(to), io_kind::other_writing, "splice to", drain);
    total += moved.value_or(0);
    if (!moved || pipe->held() != 0 || !from.streaming_ || total >= enough) continue;
    // More has usually come meanwhile, and trying costs less than a wait.
    moved = co_await take();
  }
  co_return is_unsupported(moved.error()) ? std::error_code() : moved.error();
}

task<result<std::uint64_t>> descriptor_copy::run(buffered_reader& from, byte_stream& to,
                                                 extent wanted) {
  std::uint64_t total = 0;
  for (bool spliced_in_vain = false;;) {
    while (!from.buffered().empty()) {
      const result<std::size_t> written = co_await to.write_some(from.buffered());
      if (!written) co_return written.error();
      from.consume(*written);
      total += *written;
    }
    if (wanted == extent::one_burst && total != 0) co_return total;
    const std::uint64_t before = total;
    const bool splices = !spliced_in_vain && should_splice(from, to);
    const result<void> moved = co_await step(from, to, wanted, total, splices);
    if (moved.error() == errc::end_of_stream) co_return total;
    if (!moved) co_return moved.error();
    spliced_in_vain = splices && total == before;
  }
}

task<result<bool>> descriptor_copy::run_burst(byte_stream& source, byte_stream& to) {
  buffered_reader from(source);
  from.streaming_ = true;
  const result<std::uint64_t> total = co_await run(from, to, extent::one_burst);
  if (!total) co_return total.error();
  if (*total == 0) co_return errc::end_of_stream;
  co_return from.streaming_;
}

task<result<std::uint64_t>> copy_to_descriptor(buffered_reader& from, byte_stream& to) {
  return descriptor_copy::run(from, to, descriptor_copy::extent::whole_stream);
}

task<result<bool>> copy_burst(byte_stream& from, byte_stream& to) {
  return descriptor_copy::run_burst(from, to);
}

}  // namespace evloom::detail
