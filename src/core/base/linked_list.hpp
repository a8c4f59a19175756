// A list, newest first, whose links are in its members. A member leaves without naming the list.
#pragma once

#include "core/base/verify.hpp"

namespace evloom::core {

template <class Member>
struct list_link {
  Member* next = nullptr;
  // What points to the member. Null while it is not listed.
  Member** source = nullptr;
};

template <class Member, list_link<Member> Member::*Link>
class linked_list {
 public:
  bool empty() const { return !first_; }
  Member* first() const { return first_; }
  static Member* next(const Member& member) { return (member.*Link).next; }
  static bool is_listed(const Member& member) { return (member.*Link).source; }

  void add(Member& member) {
    debug_require(!is_listed(member), "a member joins a list once");
    member.*Link = {first_, &first_};
    if (first_) (first_->*Link).source = &(member.*Link).next;
    first_ = &member;
  }

  // Does nothing if it is not listed.
  static void remove(Member& member) {
    list_link<Member>& link = member.*Link;
    if (!link.source) return;
    *link.source = link.next;
    if (link.next) (link.next->*Link).source = link.source;
    link = {};
  }

 private:
  Member* first_ = nullptr;
};

}  // namespace evloom::core
