#include "world/uring/feeder.hpp"

#include <new>

namespace evloom::detail {

// Multishot receiving gains on a run of small messages, and loses on large ones, which it cuts up.
// Starting and stopping it is wasted on a connection that asks once and goes.
bool feeder::pays_for(const io_request& request) noexcept {
  constexpr std::uint8_t small_reads_before_feeding = 3;
  const descriptor_state& state = *request.target;
  if (!state.takes_ahead) return false;
  if (request.kind == io_kind::accept) return true;
  return request.is_read() && state.small_reads >= small_reads_before_feeding;
}

feeder::feeder(io_request& first) noexcept : io_request(first.target, first.kind) {
  target = first.target;
  runs_on = first.runs_on;
  place = io_place::ring;
  target->ahead->feeder = this;
}

feeder* feeder::make_for(io_request& request) noexcept {
  descriptor_state& state = *request.target;
  try {
    if (state.ahead == nullptr) state.ahead = std::make_unique<stock>(*state.home);
    return new feeder(request);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void feeder::prepare(io_uring_sqe& entry) noexcept {
  if (kind == io_kind::accept) {
    return io_uring_prep_multishot_accept(&entry, target->number, nullptr, nullptr,
                                          SOCK_NONBLOCK | SOCK_CLOEXEC);
  }
  io_uring_prep_recv_multishot(&entry, target->number, nullptr, 0, 0);
  entry.flags |= IOSQE_BUFFER_SELECT;
  entry.buf_group = provided_buffers::group;
}

bool feeder::deliver(const ring::completion& answer, provided_buffers* buffers) noexcept {
  stock& ahead = *target->ahead;
  const int made = answer.outcome;
  lowlevel::pooled_buffer block;
  if ((answer.flags & IORING_CQE_F_BUFFER) != 0) block = buffers->take(answer.flags);
  if (kind == io_kind::accept && made >= 0) {
    ahead.add_connection(made);
  } else if (made > 0) {
    ahead.add_bytes(std::move(block), static_cast<std::size_t>(made));
  } else if (made == 0 || made == -ENOBUFS || made == -EAGAIN) {
    // A plain read will find the end again, or the bytes for which there was no block.
    if (made == -ENOBUFS && buffers != nullptr) buffers->grow();
    target->more_to_read = true;
    target->small_reads = 0;
    if (made == -EAGAIN) target->takes_ahead = false;
  } else if (made != -ECANCELED && made != -EINTR) {
    ahead.add_error(-made);
  }
  const bool bulk = kind != io_kind::accept && made == provided_buffers::block_bytes;
  return !unwanted(*this) && (bulk || ahead.is_full());
}

void feeder::retire() noexcept {
  descriptor_state& state = *target;
  state.ahead->feeder = nullptr;
  delete this;
  resume_reading(state);
}

}  // namespace evloom::detail
