#pragma once

#include <sys/types.h>

#include <utility>

namespace evloom::detail {

// A descriptor of the library's own. It keeps off 0 to 2, which a program that has closed them
// expects to get back, and is not closed again if the program has closed and reused its number.
class private_fd {
 public:
  private_fd() noexcept = default;
  // Takes what a system call returned. If it is not open afterwards, errno says why.
  explicit private_fd(int number) noexcept;
  private_fd(private_fd&& other) noexcept { swap(other); }
  private_fd& operator=(private_fd other) noexcept {
    swap(other);
    return *this;
  }
  ~private_fd();

  bool is_open() const noexcept { return number_ >= 0; }
  int number() const noexcept { return number_; }
  // Whether the number still leads to the same inode. It costs a system call.
  bool is_intact() const noexcept;

 private:
  void swap(private_fd& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(device_, other.device_);
    std::swap(inode_, other.inode_);
  }

  int number_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace evloom::detail
