#include "sim/validate.hpp"

#include <cmath>

namespace evloom::detail::simulated {
namespace {

void require_time(duration time, const char* name) {
  require(time.count() >= 0, name, "must be 0 or more");
}

void require_chance(double chance, const char* name) {
  require(chance >= 0 && chance <= 1, name, "must be from 0 to 1");
}

}  // namespace

void require(bool holds, std::string_view subject, const char* rule) {
  if (!holds) throw std::invalid_argument("evloom::sim: " + std::string(subject) + ' ' + rule);
}

void validate_clock_change(duration change, const char* name) {
  require(std::fabs(change / std::chrono::years(1)) <= 60, name, "must be within 60 years");
}

void validate(const sim::link_options& settings) {
  require_time(settings.latency, "latency");
  require_time(settings.jitter, "jitter");
  require(settings.bytes_per_second >= 0, "bytes_per_second", "must not be negative");
  require_chance(settings.datagram_loss, "datagram_loss");
  require_chance(settings.datagram_doubling, "datagram_doubling");
  require_chance(settings.datagram_reordering, "datagram_reordering");
}

void validate(const sim::disk_options& settings) {
  constexpr std::uint64_t largest_capacity = std::uint64_t{1} << 40;
  require_time(settings.latency, "latency");
  require_time(settings.sync_latency, "sync_latency");
  require_chance(settings.error_rate, "error_rate");
  require(settings.capacity <= largest_capacity, "capacity", "must be at most 1 TiB");
  require(settings.atomic_bytes != 0 && settings.atomic_bytes <= largest_capacity, "atomic_bytes",
          "must be from 1 byte to 1 TiB");
}

void validate(const sim::options& settings) {
  constexpr std::size_t largest_buffer = std::size_t{1} << 30;
  constexpr std::chrono::sys_days latest_start{std::chrono::year{2070} / 1 / 1};
  validate(settings.link);
  validate(settings.disk);
  require(settings.socket_buffer != 0 && settings.socket_buffer <= largest_buffer, "socket_buffer",
          "must be from 1 byte to 1 GiB");
  require_chance(settings.short_transfers, "short_transfers");
  require_time(settings.thread_delay, "thread_delay");
  require_time(settings.time_limit, "time_limit");
  require(settings.wall_start.time_since_epoch().count() >= 0 && settings.wall_start < latest_start,
          "wall_start", "must be from 1970 to 2069");
}

void validate(const sim::host_options& settings) {
  if (settings.disk) validate(*settings.disk);
  validate_clock_change(settings.clock_skew, "clock_skew");
  require(std::fabs(settings.clock_drift) <= 1, "clock_drift", "must be from -1 to 1");
}

void validate(const sim::pair_options& settings) {
  constexpr std::size_t largest_capacity = std::size_t{1} << 30;
  require(settings.chunk != 0, "chunk", "must not be 0");
  require(settings.capacity != 0 && settings.capacity <= largest_capacity, "capacity",
          "must be from 1 byte to 1 GiB");
  const bool means_again = settings.error == std::errc::resource_unavailable_try_again ||
                           settings.error == std::errc::interrupted;
  require(static_cast<int>(settings.error) > 0 && !means_again, "error", "must be a lasting error");
}

void validate(const sim::explore_options& settings) {
  require(settings.seeds != 0, "seeds", "must not be 0");
  require_time(settings.fault_time, "fault_time");
  require(settings.real_time_limit > duration::zero(), "real_time_limit", "must be above 0");
}

}  // namespace evloom::detail::simulated
