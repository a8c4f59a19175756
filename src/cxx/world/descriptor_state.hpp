// Part of the seam: what `io` and a world both know of an open descriptor.
#pragma once

#include <array>
#include <memory>

#include "evloom/detail/descriptor.hpp"
#include "world/stock.hpp"

namespace evloom::detail {

// A read that gives this much is taken for the start of bulk data. Less costs less to copy than to
// splice or to send from its file.
inline constexpr std::size_t bulk_bytes = 16 << 10;

enum class medium : std::uint8_t {
  // A connection.
  socket,
  listener,
  datagram,
  // Also a FIFO.
  pipe,
  terminal,
  // Whatever else is waited for by polling.
  device,
  // Or a block device: always ready, and slow.
  file,
};

// Fixed once the descriptor has an owner, so the pool's threads may read them.
struct descriptor_traits {
  // It came from outside, and its O_NONBLOCK is missing or not ours to rely on.
  bool may_block : 1 = false;
  // Open the other way only, so that waiting is futile.
  bool never_readable : 1 = false;
  bool never_writable : 1 = false;
  // Until its first writer comes, a FIFO reads as ended but does not poll as readable.
  bool reads_always_wait : 1 = false;
  // O_DIRECT, with which no read is served from the cache.
  bool uncached : 1 = false;
  // Opened with O_TRUNC.
  bool emptied : 1 = false;
  // A UDP socket whose kernel cuts one buffer into datagrams.
  bool segments : 1 = false;
};

// What only some descriptors need, in a type of the world's choosing.
class descriptor_extras {
 public:
  virtual ~descriptor_extras() = default;
};

struct descriptor_state {
  static constexpr std::size_t reading = 0;
  static constexpr std::size_t writing = 1;

  io_request* feeder() const noexcept { return ahead != nullptr ? ahead->feeder : nullptr; }
  // Whether the next thing to read is still with the kernel, and will stay there.
  bool is_unstocked() const noexcept {
    return ahead == nullptr || (ahead->empty() && ahead->feeder == nullptr);
  }
  bool idle() const noexcept {
    return first[reading] == nullptr && first[writing] == nullptr && feeder() == nullptr;
  }
  // A file has one position, so its reads and writes share a line.
  std::size_t line_of(const io_request& request) const noexcept {
    return request.reads() || kind == medium::file ? reading : writing;
  }

  world* home = nullptr;
  // Each heads a line of requests. Only the head is with an engine.
  std::array<io_request*, 2> first{};
  std::unique_ptr<descriptor_extras> extras{};
  std::unique_ptr<stock> ahead{};
  // The engine's names for the heads.
  std::array<std::uint32_t, 2> ticket{};
  // The world's name for the descriptor, or -1 once it has closed it.
  int number = -1;
  // Tasks that will look at this again after a wait. They keep a file's number open too.
  std::uint32_t holds = 0;
  medium kind = medium::socket;
  descriptor_traits traits{};
  // By its owner. The world closes it once the engines have let go.
  bool closed = false;
  // How many reads should wait before they try, because they would probably find nothing.
  std::uint8_t reads_to_delay = 0;
  // The last read is known to have left something behind.
  bool more_to_read = false;
  // The owner lets an engine keep a stock.
  bool takes_ahead = false;
  // How many reads in a row have given little, and how many splices less than bulk_bytes.
  std::uint8_t small_reads = 0;
  std::uint8_t small_splices = 0;
  // Cleared whenever a request makes progress. Whoever looks for idle connections counts it up.
  std::uint8_t quiet_sweeps = 0;
};

}  // namespace evloom::detail
