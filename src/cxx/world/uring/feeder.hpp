// A multishot request: it stays in the ring, and fills a descriptor's stock.
#pragma once

#include "world/uring/entries.hpp"

namespace evloom::detail {

class feeder final : public io_request {
 public:
  // Whether the request should wait for a feeder rather than go to the ring itself.
  static bool pays_for(const io_request& request) noexcept;
  // Null if there is no memory. It frees itself after its last completion.
  static feeder* make_for(io_request& request) noexcept;
  static feeder* as_feeder(io_request& request) noexcept {
    const stock* const ahead = request.target->ahead.get();
    return ahead != nullptr && ahead->feeder == &request ? static_cast<feeder*>(&request) : nullptr;
  }

  void prepare(io_uring_sqe& entry) noexcept;
  // Puts what a completion brought in the stock. True if the request should now be cancelled.
  bool deliver(const ring::completion& answer, provided_buffers* buffers) noexcept;
  // After the last completion. It may free the descriptor's state.
  void retire() noexcept;

 private:
  explicit feeder(io_request& first) noexcept;
  outcome call() noexcept override { return -EAGAIN; }
  const char* verb() const noexcept override { return "read ahead on"; }
};

}  // namespace evloom::detail
