#pragma once

#include <utility>

#include "evloom/detail/operation.hpp"
#include "evloom/result.hpp"

namespace evloom::detail {

struct descriptor_state;

// Owns a file descriptor. While no operation is in progress it belongs to no loop.
class EVLOOM_API descriptor {
 public:
  descriptor() noexcept = default;
  explicit descriptor(descriptor_state* state) noexcept : state_(state) {}
  descriptor(descriptor&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  descriptor& operator=(descriptor&& other) noexcept {
    descriptor taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~descriptor() {
    if (state_ != nullptr) close();
  }

  // Operations in progress, and later ones, fail with errc::closed.
  void close() noexcept;
  bool is_open() const noexcept { return state_ != nullptr; }
  // -1 if closed. The descriptor stays this object's.
  int native() const noexcept;

 protected:
  friend descriptor_state* const& state_of(const descriptor& owner) noexcept {
    return owner.state_;
  }

  descriptor_state* state_ = nullptr;
};

// What an engine may know of a request. It carries out any other by repeating `call`.
enum class io_kind : std::uint8_t {
  read_some,
  // `data` is a pooled_buffer, which is filled only once there is something to put in it.
  read_pooled,
  accept,
  until_readable,
  other_reading,
  write_some,
  write_all,
  // `data` and `size` are an array of const_buffer, and `moved` is an offset into the first.
  write_gathered,
  connect,
  other_writing,
};

enum class io_place : std::uint8_t { nowhere, watcher, pool, ring, ring_poll, stock };

// One thing to do on a descriptor. Those of one direction are served in order, one at a time.
class EVLOOM_API io_request : public operation {
 public:
  io_request(descriptor_state* const& owner, io_kind wanted) noexcept
      : kind(wanted), source(&owner) {}

  phase on_start() noexcept override;
  bool on_cancel() noexcept override;
  std::string label() const override;
  void add_facts(operation_facts& facts) const noexcept override;

  // One call into the world, which gives a count or a negated errno, and EAGAIN to be called again
  // when the descriptor is ready. On a file it may block, and runs on the pool.
  virtual long call() noexcept = 0;
  // Takes the outcome of `call`, or of its equal on a ring. True if nothing more is to be done.
  virtual bool account(long outcome) noexcept;
  // For the task dump.
  virtual const char* verb() const noexcept = 0;

  bool reads() const noexcept { return kind < io_kind::write_some; }
  bool is_read() const noexcept { return kind <= io_kind::read_pooled; }
  std::error_code error_code() const noexcept;

  io_kind kind;
  io_place place = io_place::nowhere;
  // An errno value, or a negated errc.
  std::int16_t error = 0;
  union {
    // Until the start, because the owner may be closed in between.
    descriptor_state* const* source;
    descriptor_state* target;
  };
  union {
    std::size_t moved = 0;
    // While it waits behind another request, and so has moved nothing.
    io_request* before;
  };

 protected:
  io_request(io_request&&) noexcept = default;
  ~io_request() = default;
};

// Reading or writing bytes.
class EVLOOM_API transfer : public io_request {
 public:
  transfer(descriptor_state* const& owner, io_kind wanted, const void* bytes,
           std::size_t count) noexcept
      : io_request(owner, wanted), data(const_cast<void*>(bytes)), size(count) {}

  phase on_start() noexcept override;
  long call() noexcept override;
  bool account(long outcome) noexcept override;
  const char* verb() const noexcept override;

  void* data;
  std::size_t size;

 protected:
  transfer(transfer&&) noexcept = default;
  ~transfer() = default;
};

template <class T, class Request = transfer>
class [[nodiscard]] io_operation final : public Request {
 public:
  using value_type = result<T>;
  using Request::Request;

  value_type take_result() const noexcept {
    if (this->error != 0) return this->error_code();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return this->moved;
    }
  }
};

// A write that keeps its caller's count, which survives an error or a cancellation.
class EVLOOM_API counted_write : public transfer {
 public:
  counted_write(descriptor_state* const& owner, io_kind wanted, const void* bytes,
                std::size_t count, std::size_t& written) noexcept
      : transfer(owner, wanted, bytes, count), written_(&written) {
    written = 0;
  }

  bool account(long outcome) noexcept override;

 protected:
  counted_write(counted_write&&) noexcept = default;
  ~counted_write() = default;

 private:
  std::size_t* written_;
};

}  // namespace evloom::detail
