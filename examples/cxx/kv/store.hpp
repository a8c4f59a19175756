// The keys, their values, and when they expire.
#pragma once

#include <cstdint>
#include <evloom/sync.hpp>
#include <evloom/task.hpp>
#include <map>
#include <string>
#include <string_view>

#include "kv/table.hpp"

namespace kv {

// Milliseconds since 1970, so that a time means the same after a restart.
using moment = std::int64_t;
inline constexpr moment never = 0;
moment now();

class store {
  using schedule = std::multimap<moment, std::string_view>;

 public:
  struct item {
    std::string value;
    moment expiry = never;
    // Only if it expires.
    schedule::iterator in_schedule{};
  };

  // Null if the key is missing or has expired. Valid until the next call.
  const item* find(std::string_view key);
  void set(std::string_view key, std::string_view value, moment expiry);
  void erase(std::string_view key);

  // Runs until it is cancelled.
  evloom::task<> free_expired();

 private:
  table<item> items_;
  // The views are of the table's keys, which never move.
  schedule schedule_;
  evloom::event has_schedule_;
};

}  // namespace kv
