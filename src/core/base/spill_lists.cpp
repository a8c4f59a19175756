#include "core/base/spill_lists.hpp"

#include <atomic>
#include <climits>

#include "core/base/verify.hpp"

namespace evloom::core {
namespace {

// `pending` holds the sign that marks a spilled watcher, the form, and the payload's low bits.
constexpr int low_bits = 30;
constexpr int two_way_form = 1 << low_bits;

// The two-way payload is a serial and two distances, which reach 256 MB either way.
constexpr int distance_bits = 26;
constexpr int serial_bits = 10;
constexpr int64_t distance_unit_bytes = 8;
constexpr int64_t distance_bias = int64_t{1} << (distance_bits - 1);
// The one-way payload is an address, which is a multiple of this.
constexpr uint64_t address_unit_bytes = 4;

struct neighbours {
  ev_watcher* next;
  bool knows_previous;
  ev_watcher* previous;
  uint16_t serial;
};

uint64_t address_of(const ev_watcher* watcher) { return reinterpret_cast<uintptr_t>(watcher); }

ev_watcher* watcher_at(uint64_t address) {
  return reinterpret_cast<ev_watcher*>(static_cast<uintptr_t>(address));
}

// Appends the distance to the payload, if it fits. No neighbour is at distance 0.
bool append_distance(uint64_t& payload, const ev_watcher* from, const ev_watcher* to) {
  const auto bytes = static_cast<int64_t>(to ? address_of(to) - address_of(from) : 0);
  const auto biased = static_cast<uint64_t>(bytes / distance_unit_bytes + distance_bias);
  payload = payload << distance_bits | biased;
  return bytes % distance_unit_bytes == 0 && biased >> distance_bits == 0;
}

ev_watcher* take_neighbour(uint64_t& payload, const ev_watcher* from) {
  const int64_t units = static_cast<int64_t>(payload % (2 * distance_bias)) - distance_bias;
  payload >>= distance_bits;
  return units ? watcher_at(address_of(from) + units * distance_unit_bytes) : nullptr;
}

void write_links(ev_watcher* watcher, const neighbours& links) {
  uint64_t payload = links.serial;
  const bool two_way = has_spare_word && links.knows_previous &&
                       append_distance(payload, watcher, links.previous) &&
                       append_distance(payload, watcher, links.next);
  if (!two_way) payload = address_of(links.next) / address_unit_bytes;
  watcher->pending =
      INT_MIN | (two_way ? two_way_form : 0) | static_cast<int>(payload % two_way_form);
  set_spare_word(watcher, static_cast<uint32_t>(payload >> low_bits));
}

neighbours read_links(const ev_watcher* watcher) {
  uint64_t payload =
      uint64_t{spare_word(watcher)} << low_bits | (watcher->pending & (two_way_form - 1));
  if (!(watcher->pending & two_way_form))
    return {watcher_at(payload * address_unit_bytes), false, nullptr, 0};
  ev_watcher* next = take_neighbour(payload, watcher);
  ev_watcher* previous = take_neighbour(payload, watcher);
  return {next, true, previous, static_cast<uint16_t>(payload)};
}

void set_previous(ev_watcher* watcher, ev_watcher* previous, uint16_t serial) {
  if (watcher) write_links(watcher, {read_links(watcher).next, true, previous, serial});
}

}  // namespace

// When the lists run out, the level gives way, then being held, then the bits, and EV_ERROR last.
spill_lists::list& spill_lists::list_for(int events, unsigned level) {
  constexpr int same_level = 1;
  constexpr int equally_held = 2;
  constexpr int same_events = 4;
  constexpr int equally_failed = 8;
  constexpr int exact_fit = same_level + equally_held + same_events + equally_failed;
  list* best = nullptr;
  int best_fit = count_ < capacity ? exact_fit - 1 : -1;
  for (list* each = lists_; each != lists_ + count_; ++each) {
    const int fit = equally_failed * ((each->events & EV_ERROR) == (events & EV_ERROR)) +
                    same_events * (each->events == events) +
                    equally_held * ((each->level == held_level) == (level == held_level)) +
                    same_level * (each->level == level);
    if (fit <= best_fit) continue;
    best = each;
    best_fit = fit;
  }
  if (best) return *best;
  lists_[count_] = {nullptr, events, 0, unused_serial(), static_cast<uint8_t>(level)};
  return lists_[count_++];
}

uint16_t spill_lists::unused_serial() const {
  static std::atomic<uint32_t> lists_made{0};
  uint16_t serial = 0;
  do {
    serial = lists_made.fetch_add(1, std::memory_order_relaxed) % (1U << serial_bits);
  } while (index_of(serial) != count_);
  return serial;
}

unsigned spill_lists::index_of(uint16_t serial) const {
  unsigned index = 0;
  while (index < count_ && lists_[index].serial != serial) ++index;
  return index;
}

void spill_lists::add(ev_watcher* watcher, int events, unsigned level) {
  list& chosen = list_for(events, level);
  write_links(watcher, {chosen.head, true, nullptr, chosen.serial});
  set_previous(chosen.head, watcher, chosen.serial);
  chosen.head = watcher;
  chosen.events |= events;
  ++chosen.size;
}

spill_lists::place spill_lists::locate(const ev_watcher* watcher) const {
  const place nowhere{count_, nullptr};
  if (!is_spilled(watcher)) return nowhere;
  if (const neighbours links = read_links(watcher); links.knows_previous) {
    const unsigned index = index_of(links.serial);
    if (index == count_) return nowhere;
    const ev_watcher* listed =
        links.previous ? read_links(links.previous).next : lists_[index].head;
    return listed == watcher ? place{index, links.previous} : nowhere;
  }
  for (unsigned index = 0; index < count_; ++index) {
    ev_watcher* previous = nullptr;
    for (ev_watcher* each = lists_[index].head; each; each = read_links(each).next) {
      if (each == watcher) return {index, previous};
      previous = each;
    }
  }
  return nowhere;
}

void spill_lists::unlink(place found, ev_watcher* watcher) {
  list& home = lists_[found.index];
  ev_watcher* next = read_links(watcher).next;
  set_previous(next, found.previous, home.serial);
  if (found.previous) {
    neighbours links = read_links(found.previous);
    links.next = next;
    write_links(found.previous, links);
  } else {
    home.head = next;
  }
  if (--home.size == 0) memmove(&home, &home + 1, (--count_ - found.index) * sizeof home);
}

bool spill_lists::find(const ev_watcher* watcher, int& events) const {
  const place found = locate(watcher);
  if (found.index == count_) return false;
  events = lists_[found.index].events;
  return true;
}

bool spill_lists::remove(ev_watcher* watcher, int& events) {
  const place found = locate(watcher);
  if (found.index == count_) return false;
  events = lists_[found.index].events;
  unlink(found, watcher);
  return true;
}

ev_watcher* spill_lists::pop(unsigned level, int& events) {
  for (unsigned index = count_; index-- > 0;) {
    if (lists_[index].level != level) continue;
    ev_watcher* watcher = lists_[index].head;
    events = lists_[index].events;
    unlink({index, nullptr}, watcher);
    return watcher;
  }
  return nullptr;
}

void spill_lists::release_held() {
  for (list* each = lists_; each != lists_ + count_; ++each) {
    if (each->level == held_level) each->level = level_of(each->head);
  }
}

uint32_t spill_lists::count_at(unsigned level) const {
  uint32_t total = 0;
  for (const list* each = lists_; each != lists_ + count_; ++each)
    total += each->level == level ? each->size : 0;
  return total;
}

void spill_lists::verify() const {
  for (const list* home = lists_; home != lists_ + count_; ++home) {
    uint32_t members = 0;
    const ev_watcher* previous = nullptr;
    for (const ev_watcher* each = home->head; each; each = read_links(each).next) {
      const neighbours links = read_links(each);
      require(is_spilled(each) && ++members <= home->size &&
                  (!links.knows_previous || links.previous == previous),
              "a spilled watcher is pending");
      previous = each;
    }
    require(members == home->size, "a list of spilled watchers is whole");
  }
}

}  // namespace evloom::core
