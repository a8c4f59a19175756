// How a simulated world behaves. A value that makes no sense throws std::invalid_argument.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "evloom/time.hpp"

namespace evloom::sim {

// One direction between two hosts. Traffic inside a host takes no time and is never lost.
struct link_options {
  duration latency = std::chrono::milliseconds(1);
  // Each packet takes up to this much longer.
  duration jitter = std::chrono::microseconds(200);
  // 0 means no limit.
  double bytes_per_second = 0;
  // Chances from 0 to 1, for each UDP datagram.
  double datagram_loss = 0;
  double datagram_doubling = 0;
  double datagram_reordering = 0;
};

struct disk_options {
  // Each operation takes from half of its latency to one and a half times it.
  duration latency = std::chrono::microseconds(100);
  duration sync_latency = std::chrono::milliseconds(2);
  // For the sizes of all files together. Past it, writes give std::errc::no_space_on_device.
  std::uint64_t capacity = std::uint64_t{1} << 30;
  // The chance that a read, a write or a sync gives std::errc::io_error.
  double error_rate = 0;
  // A crash tears a write only at offsets that are multiples of this.
  std::size_t atomic_bytes = 1;
  // A crash keeps a write to a file only if it keeps all earlier ones.
  bool keeps_order = false;
};

struct options {
  // Without one: EVLOOM_SEED, or else 1. A scenario must give none, and gets the explored one.
  std::optional<std::uint64_t> seed{};
  link_options link{};
  disk_options disk{};
  // The size of each socket's sending buffer and of its receiving buffer, unless it sets its own.
  std::size_t socket_buffer = std::size_t{128} << 10;
  // The chance that a read or a write on a stream moves fewer bytes than it could.
  double short_transfers = 0;
  // in_thread runs its function after up to this long.
  duration thread_delay = std::chrono::microseconds(200);
  // Whether ready tasks run in a seeded order, or first come, first served.
  bool shuffle_tasks = true;
  // One call of run or run_until_idle fails if it takes more virtual time than this.
  duration time_limit = std::chrono::hours(24);
  // The wall clock's time at the start: 2030-01-01, 00:00 UTC.
  std::chrono::system_clock::time_point wall_start{std::chrono::seconds(1893456000)};
  // How many of the latest events are kept.
  std::size_t history_limit = 10000;
};

struct host_options {
  // Such as "10.1.0.7" or "fd00::7". Without any, the first host gets 10.0.0.1, and so on.
  std::vector<std::string> addresses{};
  // In place of the simulation's.
  std::optional<disk_options> disk{};
  // How far the wall clock is ahead at the start, and the seconds that it gains in each second.
  duration clock_skew{};
  double clock_drift = 0;
  // Exploring never crashes or pauses this host, and leaves its disk and its clock alone.
  bool spared = false;
};

}  // namespace evloom::sim
