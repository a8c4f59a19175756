#include "core/base/keyed_lists.hpp"

#include "core/base/random.hpp"
#include "core/base/verify.hpp"

namespace evloom::core {

keyed_lists::handle& keyed_lists::bucket(uint64_t key) const {
  return buckets_[scramble(key) & (buckets_.size() - 1)];
}

keyed_lists::handle keyed_lists::match(handle position, uint64_t key) const {
  while (position && at(position).key != key) position = at(position).next;
  return position;
}

keyed_lists::handle keyed_lists::first(uint64_t key) const {
  return size_ ? match(bucket(key), key) : 0;
}

void keyed_lists::link(handle position) {
  node& linked = at(position);
  handle& head = bucket(linked.key);
  linked.previous = 0;
  linked.next = head;
  if (head) at(head).previous = position;
  head = position;
}

bool keyed_lists::reserve_more(uint32_t count) {
  const size_t wanted = size_t{size_} + count;
  if (!nodes_.reserve(wanted)) return false;
  const uint32_t old_buckets = buckets_.size();
  if (wanted <= old_buckets) return true;
  constexpr size_t fewest_buckets = 16;
  size_t buckets = fewest_buckets;
  while (buckets < wanted) buckets *= 2;
  if (!buckets_.extend(buckets)) return false;
  // A node stays in its bucket or moves to a new one. Relinking from the tail keeps the order.
  for (uint32_t index = 0; index < old_buckets; ++index) {
    handle position = buckets_[index];
    buckets_[index] = 0;
    while (position && at(position).next) position = at(position).next;
    while (position) {
      const handle previous = at(position).previous;
      link(position);
      position = previous;
    }
  }
  return true;
}

keyed_lists::handle keyed_lists::insert_reserved(uint64_t key, void* item) {
  handle position = first_free_;
  if (position) {
    first_free_ = at(position).next;
  } else {
    nodes_.push_reserved({});
    position = last_handle();
  }
  at(position) = {key, ++insertions_, item, 0, 0};
  link(position);
  ++size_;
  return position;
}

void keyed_lists::erase(handle position) {
  debug_require(item(position) != nullptr, "only a listed item is erased");
  node& erased = at(position);
  (erased.previous ? at(erased.previous).next : bucket(erased.key)) = erased.next;
  if (erased.next) at(erased.next).previous = erased.previous;
  erased.item = nullptr;
  erased.next = first_free_;
  first_free_ = position;
  --size_;
}

void keyed_lists::verify() const {
  uint32_t linked = 0;
  for (const handle& head : buckets_) {
    for (handle each = head, previous = 0; each; previous = each, each = at(each).next) {
      require(item(each) && at(each).previous == previous && &bucket(key(each)) == &head,
              "a hash chain is intact");
      ++linked;
    }
  }
  require(linked == size_, "a table's count matches its chains");
}

}  // namespace evloom::core
