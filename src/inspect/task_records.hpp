// The part of a session in which loops list their tasks for a viewer.
#pragma once

#include <atomic>
#include <cstdint>

#include "cxx/task/probe.hpp"

namespace evloom::inspect {

// Stands where a watcher's type would, for the steps of a task.
inline constexpr std::int32_t task_type = -1;

inline constexpr std::uint32_t max_listed_nodes = 200'000;
inline constexpr std::uint32_t listed_text_bytes = 8 << 20;
// Longer ones are cut, and end in "...".
inline constexpr std::uint32_t longest_text = 400;

// A probe::node. Its texts are offsets into task_listing::texts, where 0 is the empty one.
struct listed_node {
  // Written last, so a record that carries the viewer's ticket is complete.
  std::atomic<std::uint32_t> ticket;
  std::uint32_t loop_id;
  std::uint32_t depth;
  probe::node_kind kind;
  std::uint8_t cancelling;
  std::uint8_t internal;
  std::uint8_t events;
  std::int32_t watcher_type;
  // A task's or a permit's line, or an operation's descriptor.
  std::int32_t number;
  // A task's function, or an operation's label.
  std::uint32_t text;
  std::uint32_t file;
  // A task's name, or what an operation's descriptor is open on.
  std::uint32_t detail;
  std::uint64_t frame;
  std::uint64_t semaphore;
  std::uint64_t started_ns;
  std::uint64_t suspended_ns;
};

struct task_listing {
  // Both go on counting when there is no more room.
  std::atomic<std::uint64_t> size;
  std::atomic<std::uint64_t> text_size;
  listed_node nodes[max_listed_nodes];
  char texts[listed_text_bytes];
};

}  // namespace evloom::inspect
