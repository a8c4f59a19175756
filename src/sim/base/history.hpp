// What has happened in a simulation.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "evloom/buffer.hpp"
#include "sim/base/timeline.hpp"

namespace evloom::detail::simulated {

// The host of an event that belongs to none.
inline constexpr std::uint32_t no_host = UINT32_MAX;

// The frequent kinds are kept as numbers, and put into words only if somebody reads them.
enum class happening : std::uint8_t { told, wrote, read };

struct occurrence {
  ticks time = 0;
  std::uint32_t host = no_host;
  happening kind = happening::told;
  std::uint16_t port = 0;
  // Twice the connection's number, plus the end that writes these bytes.
  std::uint64_t flow = 0;
  std::uint64_t offset = 0;
  std::size_t size = 0;
  std::string text{};
  // If it is set, it gives the text, and `flow`, `offset` and `port` are its own to interpret.
  std::string (*spell)(const occurrence&) = nullptr;
};

// Makes any bytes safe for a terminal and valid as UTF-8, by writing the others as \xNN.
std::string printable(std::string_view text);

// "1 byte", "2 bytes".
std::string count_of(std::uint64_t count, const char* noun);

class history {
 public:
  // `digest` stands for the bytes that were moved, or is 0.
  using listener = std::function<void(const std::string& line, std::uint64_t digest)>;

  history(const timeline& time, std::size_t limit) noexcept : time_(time), limit_(limit) {}

  // Gives its number.
  std::uint32_t add_host(std::string name);
  const std::vector<std::string>& hosts() const noexcept { return hosts_; }
  void set_listener(listener hear) noexcept { listener_ = std::move(hear); }

  void tell(std::uint32_t host, std::string text, const_buffer payload = {});
  void moved(std::uint32_t host, happening kind, std::uint64_t flow, std::uint64_t offset,
             const_buffer payload);
  void add(occurrence&& latest, const_buffer payload);

  // The latest events, oldest first.
  template <class Visit>
  void for_latest(std::size_t most, Visit visit) const {
    for (std::uint64_t index = total_ - std::min(most, kept_.size()); index != total_; ++index) {
      visit(kept_[index % limit_]);
    }
  }

  std::uint64_t forgotten() const noexcept { return total_ - kept_.size(); }
  std::string latest(std::size_t most) const;
  static std::string words_for(const occurrence& past);

 private:
  std::string line_for(const occurrence& past) const;

  const timeline& time_;
  std::size_t limit_;
  std::uint64_t total_ = 0;
  // A ring, once it has reached the limit.
  std::vector<occurrence> kept_;
  std::size_t oldest_ = 0;
  std::vector<std::string> hosts_;
  listener listener_;
};

// Throws std::system_error.
void write_trace(const history& events, const std::string& path);

}  // namespace evloom::detail::simulated
