// Started watchers, listed by one of their fields. A watcher's `active` is its handle.
#pragma once

#include "core/base/keyed_lists.hpp"
#include "core/base/verify.hpp"
#include "core/base/watcher.hpp"

namespace evloom::core {

template <class Watcher, int Watcher::*Key>
class keyed_watchers {
 public:
  uint32_t size() const { return lists_.size(); }
  bool has(int key) const { return lists_.first(widen(key)) != 0; }
  const keyed_lists& lists() const { return lists_; }

  [[nodiscard]] bool reserve_one() { return lists_.reserve_more(); }
  void add_reserved(Watcher* watcher) {
    watcher->active = lists_.insert_reserved(widen(watcher->*Key), watcher);
  }

  bool holds(const Watcher* watcher) const { return lists_.item(watcher->active) == watcher; }
  // Returns the key that it was added with, which the program may have overwritten since.
  int remove(Watcher* watcher) {
    const auto key = static_cast<int>(lists_.key(watcher->active));
    lists_.erase(watcher->active);
    watcher->active = 0;
    return key;
  }

  // Newest first.
  template <class Visit>
  void for_each_with(int key, Visit visit) const {
    for (keyed_lists::handle each = lists_.first(widen(key)); each; each = lists_.next(each))
      visit(as<Watcher>(lists_.item(each)));
  }

  void visit(const visitor& each, kind type) const {
    lists_.for_each([&](keyed_lists::handle, void* watcher) { each(type, watcher); });
  }

  void verify(const char* invariant) const {
    lists_.verify();
    lists_.for_each([&](keyed_lists::handle position, void* item) {
      const auto* watcher = as<Watcher>(item);
      require(watcher->active == position && widen(watcher->*Key) == lists_.key(position),
              invariant);
    });
  }

 private:
  static uint64_t widen(int key) { return static_cast<uint32_t>(key); }

  keyed_lists lists_;
};

}  // namespace evloom::core
