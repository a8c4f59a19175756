#pragma once

#include <array>
#include <variant>

#include "evloom/detail/link.hpp"
#include "evloom/net.hpp"
#include "evloom/reader.hpp"

namespace evloom::detail {

// What a server and the operations of one client's handler share.
struct client_record {
  connection socket;
  // The other side of a relay in progress.
  const connection* partner = nullptr;
  // The operations that a drain cancels.
  link between_requests;
  // What the kernel had yet to deliver at the last sweep that asked.
  std::uint32_t undelivered_bytes = 0;
  bool told_to_drain = false;
  // It is being cancelled for idleness, and no write was waiting then.
  bool idle_with_all_written = false;
};

template <class Source, class Sink>
task<result<void>> copy_and_finish(Source& from, Sink& to) {
  buffered_reader input(from);
  if (const result<std::uint64_t> copied = co_await copy(input, to); !copied) {
    co_return copied.error();
  }
  co_return co_await to.finish_writing();
}

// Each direction has one step in progress. Between descriptors only `bursting` is a coroutine,
// which keeps an idle relay small. With a layer the only step is `copying`.
//
//   reading --> writing --(it was large)--> polling --> bursting --(it was large)--> polling
//                  '--> reading                            '--> reading
class EVLOOM_API relay_operation final : public fallible {
 public:
  using value_type = result<void>;

  relay_operation(client_record& client, connection& upstream) noexcept;
  relay_operation(client_record& client, connection& upstream, task<result<void>> outward,
                  task<result<void>> inward) noexcept;

  value_type take_result() const {
    rethrow_failure();
    return outcome_;
  }

  phase on_start() noexcept override;
  phase on_child_end(operation& child) noexcept override;
  operation* next_child(operation* previous) noexcept override;
  std::string label() const override;

 private:
  using reading = io_operation<std::size_t>;
  using writing = io_operation<void>;
  struct polling {
    io_operation<void> wait;
  };
  using bursting = task<result<bool>>;
  using copying = task<result<void>>;

  struct direction {
    operation* current() noexcept;

    std::variant<std::monostate, reading, writing, polling, bursting, copying> step;
    lowlevel::pooled_buffer bytes;
  };

  connection& source_of(const direction& way) noexcept;
  connection& sink_of(const direction& way) noexcept;
  void await_input(direction& way, bool in_bulk) noexcept;
  result<void> pass_on_end(direction& way, std::error_code error) noexcept;
  result<void> follow_step(direction& way);
  void end_step(direction& way) noexcept;
  void run_steps(direction& way) noexcept;
  phase conclude() noexcept;

  client_record* client_;
  connection* upstream_;
  // From the client, and to it.
  std::array<direction, 2> ways_;
  result<void> outcome_;
};

}  // namespace evloom::detail
