// The seam between descriptors, which order their requests, and engines, which carry them out.
#pragma once

#include <ev.h>

#include <array>
#include <cerrno>
#include <memory>

#include "evloom/detail/descriptor.hpp"
#include "evloom/loop.hpp"

namespace evloom::detail {

enum class medium : std::uint8_t {
  socket,
  // Also a terminal or another device. O_NONBLOCK is set.
  pipe,
  // The same without O_NONBLOCK, which would affect every process that shares it.
  blocking_pipe,
  file,
};

struct descriptor_state {
  static constexpr std::size_t reading = 0;
  static constexpr std::size_t writing = 1;

  int number() const noexcept { return watcher.fd; }
  bool idle() const noexcept { return first[reading] == nullptr && first[writing] == nullptr; }
  // A file has one position, so its reads and writes share a line.
  std::size_t line_of(const io_request& request) const noexcept {
    const bool reads =
        request.kind == io_kind::read_some || request.kind == io_kind::until_readable;
    return reads || kind == medium::file ? reading : writing;
  }

  // Active only while a request waits for it. Its `data` is the scheduler that used it last.
  ev_io watcher{};
  // Each heads a line through operation::next. Only the head is with an engine.
  std::array<io_request*, 2> first{};
  union {
    // The ring engine's names for the heads.
    std::array<std::uint32_t, 2> ring_slot{};
    // For the head of a file's one line, while the pool has it.
    operation* pool_job;
  };
  // Tasks that will look at this again after a wait.
  std::uint32_t holds = 0;
  medium kind = medium::socket;
  // The descriptor itself is closed once the engines have let go of it.
  bool closed = false;
  // How many reads should wait before they try, because they would probably find nothing.
  std::uint8_t reads_to_delay = 0;
  // Until its first writer comes, a FIFO reads as ended but does not poll as readable.
  bool reads_always_wait = false;
  // For each line, whether the descriptor is open the other way only, so that waiting is futile.
  std::array<bool, 2> never_ready{};
};

class io_engine {
 public:
  virtual engine kind() const noexcept = 0;
  // True if the request was carried out at once. Otherwise the engine later calls `conclude`.
  virtual bool submit(io_request& request) noexcept = 0;
  // Asks to conclude early. The request may be carried out even so.
  virtual void withdraw(io_request& request) noexcept = 0;
  virtual ~io_engine() = default;
};

io_engine& readiness_engine() noexcept;
// Null if the kernel or the build has no suitable ring.
std::unique_ptr<io_engine> make_ring_engine(scheduler& host) noexcept;

// Takes a system call's count or negated errno. True if nothing more is to be done.
bool account(io_request& request, long outcome) noexcept;
// Whether the engine has been asked to withdraw it.
inline bool unwanted(const io_request& request) noexcept {
  return request.cancelling() || request.target->closed;
}
// Ends the head of a line and submits the next. It may free the descriptor's state.
void conclude(io_request& request, bool carried_out) noexcept;

// Closes `number` if there is no memory.
result<descriptor_state*> own_descriptor(int number, medium kind) noexcept;

template <class Owner>
result<Owner> own(int number, medium kind) noexcept {
  const result<descriptor_state*> state = own_descriptor(number, kind);
  if (!state) return state.error();
  return Owner(*state);
}

// Keeps a descriptor's state in memory for a task, whatever becomes of its owner.
class descriptor_hold {
 public:
  explicit descriptor_hold(descriptor_state* state) noexcept;
  descriptor_hold(const descriptor_hold&) = delete;
  descriptor_hold& operator=(const descriptor_hold&) = delete;
  ~descriptor_hold();

  bool closed() const noexcept { return state_ == nullptr || state_->closed; }
  int number() const noexcept { return state_->number(); }
  auto until_readable() const noexcept {
    return io_operation<void>(state_, io_kind::until_readable, nullptr, 0);
  }
  auto until_writable() const noexcept {
    return io_operation<void>(state_, io_kind::until_writable, nullptr, 0);
  }

 private:
  descriptor_state* state_;
};

inline std::error_code system_error_code(int number = errno) noexcept {
  return {number, std::system_category()};
}

}  // namespace evloom::detail
