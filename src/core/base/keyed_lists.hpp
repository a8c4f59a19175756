// Lists of items by key, newest first, with constant-time insertion and removal.
#pragma once

#include "sys/array.hpp"

namespace evloom::core {

class keyed_lists {
 public:
  // Positive and stable while its item is listed. 0 is none.
  using handle = int;

  // Makes sure that the next `count` insertions succeed.
  [[nodiscard]] bool reserve_more(uint32_t count = 1);
  handle insert_reserved(uint64_t key, void* item);
  handle insert(uint64_t key, void* item) {
    return reserve_more() ? insert_reserved(key, item) : 0;
  }
  void erase(handle position);

  handle first(uint64_t key) const;
  handle next(handle position) const { return match(at(position).next, at(position).key); }

  // Null for a handle that is not in use.
  void* item(handle position) const {
    return position > 0 && position <= last_handle() ? at(position).item : nullptr;
  }
  uint64_t key(handle position) const { return at(position).key; }
  // Of two handles, the one that was inserted later. Either may be 0.
  handle newer(handle one, handle other) const {
    return !other || (one && at(one).order > at(other).order) ? one : other;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (handle position = 1; position <= last_handle(); ++position) {
      if (at(position).item) visit(position, at(position).item);
    }
  }

  handle last_handle() const { return static_cast<handle>(nodes_.size()); }
  uint32_t size() const { return size_; }
  void verify() const;

 private:
  // Nodes are chained per hash bucket, so the lists of several keys may be interleaved.
  struct node {
    uint64_t key;
    uint64_t order;
    void* item;
    handle previous;
    handle next;
  };

  node& at(handle position) const { return nodes_[position - 1]; }
  handle& bucket(uint64_t key) const;
  handle match(handle position, uint64_t key) const;
  void link(handle position);

  sys::array<node> nodes_;
  // A power of two.
  sys::array<handle> buckets_;
  handle first_free_ = 0;
  uint32_t size_ = 0;
  uint64_t insertions_ = 0;
};

}  // namespace evloom::core
