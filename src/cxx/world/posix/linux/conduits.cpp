#include "world/posix/conduits.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "runtime/forks.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/private_fd.hpp"
#include "world/posix/sigpipe.hpp"

namespace evloom::detail {
namespace {

// Once a user's pipes have room for 64 MiB, every new pipe of theirs gets 8 KiB (pipe(7),
// pipe-user-pages-soft). So a process takes at most half of that.
constexpr std::size_t pipe_bytes = 1 << 20;
constexpr int most_in_process = 32;
constexpr std::size_t most_idle = 8;

constinit std::atomic<int> pipes_in_process = 0;

class quota {
 public:
  quota() noexcept : granted(pipes_in_process++ < most_in_process) {}
  quota(const quota&) = delete;
  quota& operator=(const quota&) = delete;
  ~quota() { --pipes_in_process; }

  const bool granted;
};

}  // namespace

class conduit_pool::pipe final : public conduit {
 public:
  explicit pipe(conduit_pool& pool) : pool_(pool) {}

  bool open() {
    std::array<int, 2> ends{};
    if (!quota_.granted || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
    reader_ = private_fd(ends[0]);
    writer_ = private_fd(ends[1]);
    if (!reader_.is_open() || !writer_.is_open()) return false;
    // If this is refused, the pipe only takes less at a time.
    ::fcntl(writer_.number(), F_SETPIPE_SZ, static_cast<int>(pipe_bytes));
    rest_ = lowlevel::pooled_buffer(pipe_bytes);
    return true;
  }

  // A forked child shares it, and a daemon may have closed it.
  bool is_usable() const noexcept {
    return !made_.is_inherited() && reader_.is_intact() && writer_.is_intact();
  }

  outcome fill_from(descriptor_state& source) noexcept override {
    const outcome made = move(source.number, writer_.number(), pipe_bytes);
    if (made > 0) held_ = static_cast<std::size_t>(made);
    // At TCP's urgent mark, splice finds nothing although there is more to read.
    return made == -EAGAIN ? 0 : made;
  }

  outcome drain_to(descriptor_state& sink) noexcept override {
    const sigpipe_held quiet(sink.number);
    const outcome made = quiet.after(move(reader_.number(), sink.number, held_), held_);
    if (made > 0) held_ -= static_cast<std::size_t>(made);
    return made == 0 ? -EIO : made;
  }

  std::size_t held() const noexcept override { return held_; }

  std::size_t give_back(lowlevel::pooled_buffer& rest) noexcept override {
    std::unique_ptr<pipe> self(this);
    if (held_ == 0) {
      pool_.take_back(std::move(self));
      return 0;
    }
    std::size_t recovered = 0;
    while (recovered != held_ && !made_.is_inherited()) {
      const ssize_t count = ::read(reader_.number(), rest_.data() + recovered, held_ - recovered);
      if (count > 0) recovered += static_cast<std::size_t>(count);
      if (count == 0 || (count < 0 && errno != EINTR)) break;
    }
    rest = std::move(rest_);
    return recovered;
  }

 private:
  static outcome move(int from, int to, std::size_t count) noexcept {
    return outcome_of(::splice(from, nullptr, to, nullptr, count, SPLICE_F_NONBLOCK));
  }

  conduit_pool& pool_;
  quota quota_;
  fork_mark made_;
  private_fd reader_;
  private_fd writer_;
  // Reserved now, so that giving back cannot fail. Until then its pages are never touched.
  lowlevel::pooled_buffer rest_;
  std::size_t held_ = 0;
};

conduit_pool::conduit_pool() noexcept = default;
conduit_pool::~conduit_pool() = default;

conduit* conduit_pool::borrow() noexcept {
  while (!idle_.empty()) {
    std::unique_ptr<pipe> kept = std::move(idle_.back());
    idle_.pop_back();
    if (kept->is_usable()) return kept.release();
  }
  try {
    idle_.reserve(most_idle);
    auto made = std::make_unique<pipe>(*this);
    return made->open() ? made.release() : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void conduit_pool::take_back(std::unique_ptr<pipe> empty) noexcept {
  if (idle_.size() < most_idle) idle_.push_back(std::move(empty));
}

}  // namespace evloom::detail
