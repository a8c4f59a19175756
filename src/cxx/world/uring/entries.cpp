#include "world/uring/entries.hpp"

#include <poll.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace evloom::detail {
namespace {

constexpr std::size_t longest_transfer = std::size_t{1} << 30;

void prepare_receive(io_uring_sqe& entry, const io_request& read, void* data,
                     std::size_t size) noexcept {
  io_uring_prep_recv(&entry, read.target->number, data, std::min(size, longest_transfer), 0);
  if (read.target->reads_to_delay != 0) entry.ioprio |= IORING_RECVSEND_POLL_FIRST;
}

}  // namespace

bool entry_writer::should_try_first(const io_request& request) noexcept {
  switch (request.kind) {
    case io_kind::read_some:
    case io_kind::read_pooled: return request.target->more_to_read;
    // A ring would take only one connection in each iteration.
    case io_kind::accept:
    case io_kind::other_reading:
    case io_kind::other_writing: return true;
    // A ring cannot tell that a Unix listener is full.
    case io_kind::connect:
      return static_cast<const connect_request&>(request).where.family() == AF_UNIX;
    default: return false;
  }
}

provided_buffers* entry_writer::buffers() noexcept {
  if (!std::exchange(asked_for_buffers_, true)) buffers_ = provided_buffers::make(ring_);
  return buffers_.get();
}

// Copying a little costs less than the kernel's handling of a vector. Empty if there is too much.
const_buffer entry_writer::join(std::span<const const_buffer> parts) noexcept {
  constexpr std::size_t most_bytes = 2048;
  if (ring_.has_one_entry()) joined_bytes_ = 0;
  const std::size_t room = std::min(most_bytes, joined_.size() - joined_bytes_);
  std::byte* const start = joined_.data() + joined_bytes_;
  std::size_t size = 0;
  for (const const_buffer& part : parts) {
    if (part.size() > room - size) return {};
    if (part.size() != 0) std::memcpy(start + size, part.data(), part.size());
    size += part.size();
  }
  joined_bytes_ += size;
  return {start, size};
}

void entry_writer::prepare_write(io_uring_sqe& entry, const transfer& write) noexcept {
  static_assert(sizeof(const_buffer) == sizeof(iovec), "the kernel reads one as the other");
  const int number = write.target->number;
  const bool gathered = write.kind == io_kind::write_gathered;
  if (gathered && write.moved == 0) {
    const const_buffer whole = join({static_cast<const_buffer*>(write.data), write.size});
    if (whole.size() != 0) {
      // The copy lasts only until the kernel takes the entry, so a full socket must decline it.
      return io_uring_prep_send(&entry, number, whole.data(), whole.size(),
                                MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    msghdr& message = messages_[ring_.index_of(entry)];
    message.msg_iov = static_cast<iovec*>(write.data);
    message.msg_iovlen = std::min<std::size_t>(write.size, IOV_MAX);
    return io_uring_prep_sendmsg(&entry, number, &message, MSG_NOSIGNAL);
  }
  const const_buffer part =
      gathered ? *static_cast<const_buffer*>(write.data) : const_buffer(write.data, write.size);
  io_uring_prep_send(&entry, number, part.data() + write.moved,
                     std::min(part.size() - write.moved, longest_transfer), MSG_NOSIGNAL);
}

bool entry_writer::prepare_call(io_uring_sqe& entry, io_request& request) noexcept {
  const int number = request.target->number;
  switch (request.kind) {
    case io_kind::read_some: {
      const auto& read = static_cast<transfer&>(request);
      prepare_receive(entry, read, read.data, read.size);
      return true;
    }
    case io_kind::read_pooled:
      if (buffers() == nullptr) return false;
      prepare_receive(entry, request, nullptr, provided_buffers::block_bytes);
      entry.flags |= IOSQE_BUFFER_SELECT;
      entry.buf_group = provided_buffers::group;
      return true;
    case io_kind::write_some:
    case io_kind::write_all:
    case io_kind::write_gathered:
      prepare_write(entry, static_cast<transfer&>(request));
      return true;
    case io_kind::accept:
      io_uring_prep_accept(&entry, number, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      return true;
    case io_kind::connect: {
      auto& attempt = static_cast<connect_request&>(request);
      if (std::exchange(attempt.begun, true)) return false;
      io_uring_prep_connect(&entry, number, attempt.where.native(), attempt.where.native_size());
      return true;
    }
    default: return false;
  }
}

void entry_writer::prepare(io_uring_sqe& entry, io_request& request) noexcept {
  request.place = prepare_call(entry, request) ? io_place::ring : io_place::ring_poll;
  if (request.place == io_place::ring) return;
  io_uring_prep_poll_add(&entry, request.target->number, request.reads() ? POLLIN : POLLOUT);
}

entry_writer::verdict entry_writer::judge(io_request& request, io_place place,
                                          const ring::completion& answer) noexcept {
  const int made = answer.outcome;
  if (place == io_place::ring_poll) return made >= 0 ? verdict::ready : verdict::declined;
  if ((answer.flags & IORING_CQE_F_BUFFER) != 0) {
    lowlevel::pooled_buffer block = buffers_->take(answer.flags);
    void* const destination = static_cast<transfer&>(request).data;
    if (made > 0) *static_cast<lowlevel::pooled_buffer*>(destination) = std::move(block);
  }
  if (made == -ENOBUFS && request.kind == io_kind::read_pooled) {
    buffers_->grow();
    return verdict::ready;
  }
  if (made == -ECANCELED || made == -EINTR || made == -EAGAIN || made == -EINPROGRESS ||
      made == -EALREADY) {
    return verdict::declined;
  }
  const bool finished = request.account(made);
  if (request.is_read()) {
    request.target->more_to_read = (answer.flags & IORING_CQE_F_SOCK_NONEMPTY) != 0;
  }
  return finished ? verdict::finished : verdict::unfinished;
}

}  // namespace evloom::detail
