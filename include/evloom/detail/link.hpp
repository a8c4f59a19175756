#pragma once

namespace evloom::detail {

// A member of a circular list, or its head. It leaves the list when it is destroyed.
class link {
 public:
  link() noexcept = default;
  // Only what is in no list yet is ever moved.
  link(link&&) noexcept {}
  link& operator=(link&&) = delete;
  ~link() { unlink(); }

  bool alone() const noexcept { return after_ == this; }
  link* after() const noexcept { return after_; }

  void push_back(link& member) noexcept {
    member.before_ = before_;
    member.after_ = this;
    before_->after_ = &member;
    before_ = &member;
  }

  // Moves all of another list's members to the end of this one.
  void append(link& other) noexcept {
    if (other.alone()) return;
    other.after_->before_ = before_;
    before_->after_ = other.after_;
    other.before_->after_ = this;
    before_ = other.before_;
    other.before_ = other.after_ = &other;
  }

  void unlink() noexcept {
    before_->after_ = after_;
    after_->before_ = before_;
    before_ = after_ = this;
  }

 private:
  link* before_ = this;
  link* after_ = this;
};

}  // namespace evloom::detail
