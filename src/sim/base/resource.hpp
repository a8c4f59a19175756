// What a simulated descriptor refers to.
#pragma once

#include "sim/base/roster.hpp"
#include "world/seam.hpp"

namespace evloom::detail::simulated {

class resource;

class waker : public member_of<resource> {
 public:
  // Something has changed. It must not call back at once.
  virtual void wake() noexcept = 0;

 protected:
  ~waker() = default;
};

// Destroying it closes it. Its functions may throw std::bad_alloc.
class resource {
 public:
  resource() noexcept = default;
  resource(const resource&) = delete;
  resource& operator=(const resource&) = delete;
  virtual ~resource() = default;

  // As the world's.
  virtual outcome read(mutable_buffer /*buffer*/) { return -ENOTCONN; }
  virtual outcome write(std::span<const const_buffer> /*parts*/, std::size_t /*skipped*/) {
    return -ENOTCONN;
  }
  virtual bool is_readable() const noexcept { return true; }

  void add_waker(waker& added) noexcept { wakers_.add(added); }
  void wake() const noexcept {
    wakers_.for_each([](waker& each) { each.wake(); });
  }

 private:
  roster<waker, resource> wakers_;
};

inline std::string_view as_text(const_buffer bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Calls take(piece) for at most `most` bytes of `parts`, after the first `skipped`.
template <class Take>
void for_each_piece(std::span<const const_buffer> parts, std::size_t skipped, std::size_t most,
                    Take take) {
  for (const const_buffer& part : parts) {
    const std::string_view piece = as_text(part).substr(std::exchange(skipped, 0), most);
    most -= piece.size();
    if (!piece.empty()) take(piece);
    if (most == 0) return;
  }
}

inline std::string joined(std::span<const const_buffer> parts, std::size_t skipped) {
  std::string all;
  for_each_piece(parts, skipped, SIZE_MAX, [&](std::string_view piece) { all.append(piece); });
  return all;
}

}  // namespace evloom::detail::simulated
