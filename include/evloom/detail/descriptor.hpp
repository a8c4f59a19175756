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
  descriptor_state* state_ = nullptr;
};

enum class io_kind : std::uint8_t {
  read_some,
  write_some,
  write_all,
  // `data` and `size` are an array of const_buffer, and `moved` is an offset into the first.
  write_gathered,
  sync,
  until_readable,
  until_writable,
};

enum class io_place : std::uint8_t { nowhere, watcher, pool, ring };

// One read or write. Those of one direction on a descriptor are served in order, one at a time.
class EVLOOM_API io_request : public operation {
 public:
  io_request(descriptor_state* const& owner, io_kind wanted, const void* bytes,
             std::size_t count) noexcept
      : kind(wanted), source(&owner), data(const_cast<void*>(bytes)), size(count) {}

  phase on_start() noexcept override;
  bool on_cancel() noexcept override;
  std::string label() const override;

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
  void* data;
  std::size_t size;
  std::size_t moved = 0;

 protected:
  io_request(io_request&&) noexcept = default;
  ~io_request() = default;
};

template <class T>
class [[nodiscard]] io_operation final : public io_request {
 public:
  using value_type = result<T>;
  using io_request::io_request;

  value_type take_result() const noexcept {
    if (error != 0) return error_code();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return moved;
    }
  }
};

}  // namespace evloom::detail
