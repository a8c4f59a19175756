// Reading and writing bytes.
#include "io/requests.hpp"

namespace evloom::detail {
namespace {

// Drops the buffers that `moved` has passed, and any empty ones, from a gathered write.
void drop_gathered(transfer& write) noexcept {
  auto* buffer = static_cast<const_buffer*>(write.data);
  for (; write.size != 0 && write.moved >= buffer->size(); ++buffer, --write.size) {
    write.moved -= buffer->size();
  }
  write.data = buffer;
}

mutable_buffer unfilled_part(const transfer& read) noexcept {
  return {static_cast<std::byte*>(read.data) + read.moved, read.size - read.moved};
}

outcome read_into_pooled(transfer& read) noexcept {
  auto& block = *static_cast<lowlevel::pooled_buffer*>(read.data);
  try {
    block = lowlevel::pooled_buffer(read.size);
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
  const outcome made = read.target->home->read(*read.target, {block.data(), read.size});
  if (made <= 0) block.reset();
  return made;
}

bool account_read(transfer& read, outcome made) noexcept {
  // As read(2), which reports an error or the end only if it has nothing else to give.
  if (made <= 0 && read.moved != 0) return true;
  if (made == 0) read.error = -static_cast<std::int16_t>(errc::end_of_stream);
  descriptor_state& state = *read.target;
  if (made > 0 && state.kind != medium::file) {
    constexpr outcome small_bytes = 4096;
    state.small_reads = made < small_bytes ? std::min(state.small_reads + 1, UINT8_MAX) : 0;
    // A short read has emptied the kernel's buffer.
    state.more_to_read = static_cast<std::size_t>(made) >= read.size;
    if (state.more_to_read) state.reads_to_delay = 0;
    if (!state.more_to_read && state.reads_to_delay == 0) state.reads_to_delay = 1;
  }
  return read.io_request::account(made);
}

}  // namespace

phase transfer::on_start() noexcept {
  if (kind == io_kind::write_gathered) drop_gathered(*this);
  const bool is_open = *source != nullptr && !(*source)->closed;
  if (size == 0 && kind != io_kind::until_readable && is_open) return phase::done;
  return io_request::on_start();
}

outcome transfer::call() noexcept {
  world& outside = *target->home;
  switch (kind) {
    case io_kind::read_some: return outside.read(*target, unfilled_part(*this));
    case io_kind::read_pooled: return read_into_pooled(*this);
    case io_kind::write_gathered:
      return outside.write(*target, {static_cast<const const_buffer*>(data), size}, moved);
    case io_kind::write_some:
    case io_kind::write_all: {
      const const_buffer whole(data, size);
      return outside.write(*target, {&whole, 1}, moved);
    }
    default: return 0;
  }
}

bool transfer::account(outcome made) noexcept {
  if (kind == io_kind::until_readable) return io_request::account(made);
  if (reads()) return account_read(*this, made);
  // A device that takes nothing, and gives no reason, would otherwise be asked for ever.
  io_request::account(made == 0 ? -EIO : made);
  if (error != 0 || kind == io_kind::write_some) return true;
  if (kind == io_kind::write_all) return moved == size;
  drop_gathered(*this);
  return size == 0;
}

const char* transfer::verb() const noexcept {
  if (kind == io_kind::until_readable) return "readable";
  return reads() ? "read from" : "write to";
}

bool counted_write::account(outcome made) noexcept {
  if (made > 0) *written_ += static_cast<std::size_t>(made);
  return transfer::account(made);
}

bool attempt_from_cache(transfer& read) noexcept {
  descriptor_state& file = *read.target;
  while (read.moved != read.size) {
    const outcome made = file.home->read_file(file, unfilled_part(read), {}, disk::cache_only);
    if (made <= 0) return made == 0 && read.account(0);
    read.moved += static_cast<std::size_t>(made);
  }
  return true;
}

}  // namespace evloom::detail
