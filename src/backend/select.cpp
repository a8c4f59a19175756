// The select(2) backend. Its sets are arrays of any length, so FD_SETSIZE is no limit.
#include <fcntl.h>
#include <sys/select.h>
#include <sys/stat.h>

#include <climits>

#include "backend/poll_events.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::backend {
namespace {

// Each system has its own word size for fd_set, which matters on big-endian machines.
using word = std::make_unsigned_t<std::remove_extent_t<decltype(fd_set::fds_bits)>>;
constexpr int word_bits = sizeof(word) * CHAR_BIT;

// Linux's select silently skips a closed number beyond the end of the process's descriptor table,
// and a descriptor that stands only for a path.
bool is_ignored_by_select(int fd) {
  const int flags = fcntl(fd, F_GETFL);
#ifdef O_PATH
  if (flags >= 0) return flags & O_PATH;
#endif
  // A sandbox may refuse fcntl.
  struct stat status {};
  return flags < 0 && (errno == EBADF || fstat(fd, &status) != 0) && errno == EBADF;
}

class select_poller final : public poller {
 public:
  using poller::poller;

  int reopen() override {
    for (sys::array<word>& set : wanted_) set.clear();
    words_ = 0;
    return 0;
  }

  void destroy() override { sys::destroy(this); }

  int change(int fd, bool /*fresh*/) override {
    const int wanted = host_.descriptors[fd].wanted;
    const uint32_t index = fd / word_bits;
    if (wanted) {
      if (is_ignored_by_select(fd)) return EBADF;
      if (index >= words_ && !extend(index + 1)) return ENOMEM;
    } else if (index >= words_) {
      return 0;
    }
    const word bit = word{1} << (fd % word_bits);
    for (int set = 0; set < set_count; ++set) {
      wanted_[set][index] &= ~bit;
      if (wanted & event_of[set]) wanted_[set][index] |= bit;
    }
    if (wanted & EVX_URGENT) has_urgent_ = true;
    return 0;
  }

  int wait(double timeout) override {
    fd_set* sets[set_count] = {};
    const int sets_in_use = has_urgent_ ? set_count : urgent;
    for (int set = 0; set < sets_in_use && words_; ++set) {
      memcpy(found_[set].begin(), wanted_[set].begin(), words_ * sizeof(word));
      sets[set] = reinterpret_cast<fd_set*>(found_[set].begin());
    }
    const timespec fine = sys::to_timespec(timeout > 0 ? timeout + 1e-6 : 0);
    timeval limit{};
    limit.tv_sec = fine.tv_sec;
    limit.tv_usec = static_cast<suseconds_t>(fine.tv_nsec / 1000);
    const int result =
        wait_result(select(static_cast<int>(words_) * word_bits, sets[reading], sets[writing],
                           sets[urgent], timeout < 0 ? nullptr : &limit));
    some_are_closed_ = result == EBADF;
    return some_are_closed_ ? 0 : result;
  }

  bool collect() override {
    if (some_are_closed_) {
      drop_closed();
      // The others may have been ready all along.
      if (wait(0) != 0 || some_are_closed_) return false;
    }
    for_each(found_, [this](int fd, int events) { host_.ready(fd, events); });
    return false;
  }

 private:
  static constexpr int reading = 0;
  static constexpr int writing = 1;
  static constexpr int urgent = 2;
  static constexpr int set_count = 3;
  static constexpr int event_of[set_count] = {EV_READ, EV_WRITE, EVX_URGENT};

  bool extend(uint32_t words) {
    // Some C libraries and sanitizers touch a whole fd_set.
    const size_t room = words + sizeof(fd_set) / sizeof(word);
    for (int set = 0; set < set_count; ++set) {
      if (!wanted_[set].extend(words) || !found_[set].extend(room)) return false;
    }
    words_ = words;
    return true;
  }

  template <class Visit>
  void for_each(const sys::array<word> (&sets)[set_count], Visit visit) const {
    for (uint32_t index = 0; index < words_; ++index) {
      const word readers = sets[reading][index];
      const word writers = sets[writing][index];
      const word urgents = sets[urgent][index];
      for (word rest = readers | writers | urgents; rest; rest &= rest - 1) {
        const int bit = __builtin_ctzll(rest);
        visit(static_cast<int>(index) * word_bits + bit, (readers >> bit & 1 ? EV_READ : 0) |
                                                             (writers >> bit & 1 ? EV_WRITE : 0) |
                                                             (urgents >> bit & 1 ? EVX_URGENT : 0));
      }
    }
  }

  void drop_closed() {
    for_each(wanted_, [this](int fd, int /*events*/) {
      if (sys::is_open_descriptor(fd)) return;
      for (sys::array<word>& set : wanted_) set[fd / word_bits] &= ~(word{1} << (fd % word_bits));
      host_.broken(fd, EBADF);
    });
  }

  sys::array<word> wanted_[set_count];
  sys::array<word> found_[set_count];
  // The kernel is spared the last set until something asks for urgent data.
  bool has_urgent_ = false;
  uint32_t words_ = 0;
  bool some_are_closed_ = false;
};

}  // namespace

poller* create_select(poller_host& host) { return sys::create<select_poller>(host); }

}  // namespace evloom::backend
