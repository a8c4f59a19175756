#pragma once

#include "evloom/detail/link.hpp"

namespace evloom::detail::simulated {

// An object derives from one of these for each kind of list that it can be in.
template <class Tag>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): the tag only names a list.
struct member_of : link {};

// Objects in the order in which they joined. Each leaves when it is destroyed.
template <class T, class Tag = T>
class roster {
 public:
  bool empty() const noexcept { return head_.alone(); }
  T& front() const noexcept { return owner_of(*head_.after()); }

  // A member keeps its place.
  void add(T& joining) noexcept {
    link& place = static_cast<member_of<Tag>&>(joining);
    if (place.alone()) head_.push_back(place);
  }

  void take_all(roster& other) noexcept { head_.append(other.head_); }

  static void remove(T& leaving) noexcept { static_cast<member_of<Tag>&>(leaving).unlink(); }

  T& pop() noexcept {
    T& first = front();
    remove(first);
    return first;
  }

  // `visit` must not add or remove any.
  template <class Visit>
  void for_each(Visit visit) const {
    for (link* each = head_.after(); each != &head_; each = each->after()) visit(owner_of(*each));
  }

 private:
  static T& owner_of(link& place) noexcept {
    return static_cast<T&>(static_cast<member_of<Tag>&>(place));
  }

  link head_;
};

}  // namespace evloom::detail::simulated
