// A hash table with text keys, whose entries never move. A search reads one array and the entry
// that it finds; std::unordered_map divides, and then follows a list through other entries.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kv {

template <class Value>
class table {
 public:
  struct entry {
    const std::string key;
    Value value{};
  };

  // Null if there is none.
  entry* find(std::string_view key) { return slots_[place_of(key, hash_of(key))].held.get(); }

  entry& find_or_add(std::string_view key) {
    if (2 * count_ >= slots_.size()) grow();
    const std::size_t hash = hash_of(key);
    slot& place = slots_[place_of(key, hash)];
    if (place.held == nullptr) {
      place = {hash, std::unique_ptr<entry>(new entry{std::string(key)})};
      ++count_;
    }
    return *place.held;
  }

  void erase(const entry& unwanted) {
    std::size_t gap = place_of(unwanted.key, hash_of(unwanted.key));
    slots_[gap].held.reset();
    --count_;
    // A search stops at a gap, so each entry whose search would cross it moves back.
    for (std::size_t at = wrap(gap + 1); slots_[at].held != nullptr; at = wrap(at + 1)) {
      if (wrap(at - slots_[at].hash) < wrap(at - gap)) continue;
      slots_[std::exchange(gap, at)] = std::move(slots_[at]);
    }
  }

 private:
  struct slot {
    std::size_t hash = 0;
    std::unique_ptr<entry> held;
  };

  static std::size_t hash_of(std::string_view key) { return std::hash<std::string_view>()(key); }
  std::size_t wrap(std::size_t index) const { return index & (slots_.size() - 1); }

  // The key's slot, or the empty one where it would go.
  std::size_t place_of(std::string_view key, std::size_t hash) const {
    for (std::size_t at = wrap(hash);; at = wrap(at + 1)) {
      const slot& each = slots_[at];
      if (each.held == nullptr || (each.hash == hash && each.held->key == key)) return at;
    }
  }

  void grow() {
    for (slot& each : std::exchange(slots_, std::vector<slot>(2 * slots_.size()))) {
      if (each.held != nullptr) slots_[place_of(each.held->key, each.hash)] = std::move(each);
    }
  }

  // A power of two of them, of which at most half are in use.
  std::vector<slot> slots_ = std::vector<slot>(16);
  std::size_t count_ = 0;
};

}  // namespace kv
