// close(2) takes no notice of O_NONBLOCK. Those that would wait go to another thread.
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/thread_pool.hpp"
#include "world/posix/control.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

// Closing any descriptor of a file drops all the process's fcntl locks on it, so a late close
// could drop one that has been taken since. A file that waits in a socket's queue has no
// descriptor, and is let go with the socket, whose number this gives in exchange for the file's.
int wrap_in_socket(int file) noexcept {
  std::array<int, 2> ends{};
  if (new_socket_pair(SOCK_DGRAM, ends) != 0) return file;
  control_room<control_space(sizeof file)> control;
  msghdr message{};
  message.msg_control = &control;
  add_control(message, SOL_SOCKET, SCM_RIGHTS, &file, sizeof file);
  const bool sent = ::sendmsg(ends[0], &message, MSG_DONTWAIT) == 0;
  ::close(ends[0]);
  ::close(sent ? file : ends[1]);
  return sent ? ends[1] : file;
}

// The last close frees an unlinked file's blocks and pages. After O_TRUNC, ext4, XFS and Btrfs
// start writing the new contents out (ext4_release_file). Such a file can be opened again at once,
// so its locks must not notice the delay, and it may get another number here.
bool prepare_slow_file(descriptor_state& file) noexcept {
  constexpr off_t large_unlinked_bytes = 1 << 20;
  constexpr off_t large_rewritten_bytes = 4 << 20;
  struct stat status {};
  if (::fstat(file.number, &status) != 0) return false;
  // Blocks count, because fallocate can reserve them past the end.
  if (status.st_nlink == 0) {
    return std::max<off_t>(status.st_size, status.st_blocks * 512) >= large_unlinked_bytes;
  }
  if (!file.traits.emptied || status.st_size < large_rewritten_bytes) return false;
  if (may_hold_lock(file.number)) return false;
  const int plain = std::exchange(file.number, wrap_in_socket(file.number));
  return file.number != plain;
}

bool lingers(int socket) noexcept {
  linger setting{};
  socklen_t size = sizeof setting;
  return ::getsockopt(socket, SOL_SOCKET, SO_LINGER, &setting, &size) == 0 &&
         setting.l_onoff != 0 && setting.l_linger != 0;
}

// A serial line is drained first, for up to 30 seconds (tty_port_close_start).
bool has_unsent_output(int terminal) noexcept {
  int unsent = 0;
  return ::ioctl(terminal, TIOCOUTQ, &unsent) == 0 && unsent != 0;
}

bool prepare_slow_close(descriptor_state& state) noexcept {
  switch (state.kind) {
    case medium::file: return prepare_slow_file(state);
    case medium::socket: return lingers(state.number);
    case medium::terminal: return has_unsent_output(state.number);
    default: return false;
  }
}

class close_job final : public job {
 public:
  close_job(int number, std::unique_ptr<descriptor_extras> extras) noexcept
      : number_(number), extras_(std::move(extras)) {}

  void work() noexcept override {
    extras_.reset();
    ::close(number_);
  }
  void hand_back() noexcept override { delete this; }

 private:
  int number_;
  std::unique_ptr<descriptor_extras> extras_;
};

bool close_elsewhere(descriptor_state& state) noexcept {
  try {
    auto closing = std::make_unique<close_job>(state.number, std::move(state.extras));
    thread_pool::for_closing().submit(*closing);
    return closing.release() != nullptr;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void posix_world::close(descriptor_state& state) noexcept {
  // The kernel frees the number even if close fails.
  if (!prepare_slow_close(state) || !close_elsewhere(state)) ::close(state.number);
  state.number = -1;
  state.extras.reset();
}

outcome posix_world::close_checked(descriptor_state& file) noexcept {
  return outcome_of(::close(std::exchange(file.number, -1)));
}

}  // namespace evloom::detail
