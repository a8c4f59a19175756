// Who else waits on this loop's descriptor: loops of ours that embed it, and perhaps a foreign one.
#pragma once

#include <utility>

#include "core/base/linked_list.hpp"

namespace evloom::core {

struct loop;

// An outer loop's hold on an inner one.
class outer_link {
 public:
  explicit outer_link(loop& holder) : outer(holder) {}

  // The inner loop has work that its descriptor does not show.
  virtual void alert() {}
  // The inner loop is being destroyed, so the link must leave.
  virtual void let_go() {}

  loop& outer;
  list_link<outer_link> siblings;

 protected:
  ~outer_link() = default;
};

class outer_loops {
 public:
  // Call derive_paths after each of these.
  void add(outer_link& link) { links_.add(link); }
  static void remove(outer_link& link) { link_list::remove(link); }
  void note_descriptor_given_out() { descriptor_given_out_ = true; }

  // A program that asks for the timeout does so before each of its waits.
  void note_timeout_asked() { timeout_asked_ = true; }
  bool take_timeout_asked() { return std::exchange(timeout_asked_, false); }

  bool embed_it() const { return !links_.empty(); }
  // The program has the descriptor, and may wait on it whenever ev_run has returned.
  bool may_be_foreign() const { return descriptor_given_out_; }

  void alert() const {
    if (embed_it()) [[unlikely]]
      alert_each();
  }

  void dismiss() const {
    while (outer_link* link = links_.first()) link->let_go();
  }

  template <class Test>
  bool any_of(Test test) const {
    for (const outer_link* link = links_.first(); link; link = link_list::next(*link)) {
      if (test(link->outer)) return true;
    }
    return false;
  }

 private:
  using link_list = linked_list<outer_link, &outer_link::siblings>;

  [[gnu::noinline]] void alert_each() const {
    for (outer_link* link = links_.first(); link; link = link_list::next(*link)) link->alert();
  }

  link_list links_;
  bool descriptor_given_out_ = false;
  bool timeout_asked_ = false;
};

}  // namespace evloom::core
