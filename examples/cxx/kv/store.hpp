// The keys, their values, and when they expire.
#pragma once

#include <cstdint>
#include <evloom/sync.hpp>
#include <evloom/task.hpp>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

namespace kv {

// Milliseconds since 1970, so that a time means the same after a restart.
using moment = std::int64_t;
inline constexpr moment never = 0;
moment now();

// Lets a table be searched with a view.
struct text_hash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>()(text);
  }
};

template <class Value>
using text_table = std::unordered_map<std::string, Value, text_hash, std::equal_to<>>;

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
  text_table<item> items_;
  // The views are of the table's keys, which never move.
  schedule schedule_;
  evloom::event has_schedule_;
};

}  // namespace kv
