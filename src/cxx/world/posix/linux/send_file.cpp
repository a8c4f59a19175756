// sendfile waits for the disk, so it is used only for what the page cache holds.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <limits>

#include "world/posix/posix_world.hpp"
#include "world/posix/sigpipe.hpp"

namespace evloom::detail {
namespace {

// cachestat(2), of Linux 6.5. Since 6.14 it is only for those who own the file or may write it.
std::optional<bool> ask_cache(int file, std::uint64_t offset, std::size_t count) noexcept {
  constexpr long cachestat_call = 451;
  static const auto page_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::array<std::uint64_t, 2> range{offset, count};
  std::array<std::uint64_t, 5> pages{};
  if (::syscall(cachestat_call, file, range.data(), pages.data(), 0) != 0) return std::nullopt;
  const std::uint64_t spanned = (offset + count - 1) / page_bytes - offset / page_bytes + 1;
  // Overlayfs reports its own cache, which is always empty.
  if (pages[0] == 0) return std::nullopt;
  return pages[0] >= spanned;
}

// sendfile passes a file on in pieces of 64 KiB, and each would end in a short packet.
class corked {
 public:
  explicit corked(int socket) noexcept : socket_(socket) {
    int by_program = 0;
    socklen_t size = sizeof by_program;
    ours_ = ::getsockopt(socket, IPPROTO_TCP, TCP_CORK, &by_program, &size) == 0 && by_program == 0;
    set(1);
  }
  corked(const corked&) = delete;
  corked& operator=(const corked&) = delete;
  ~corked() { set(0); }

 private:
  void set(int value) const noexcept {
    if (ours_) ::setsockopt(socket_, IPPROTO_TCP, TCP_CORK, &value, sizeof value);
  }

  int socket_;
  bool ours_;
};

}  // namespace

outcome posix_world::write_head(descriptor_state& socket, const_buffer head) noexcept {
  constexpr int flags = MSG_MORE | MSG_DONTWAIT | MSG_NOSIGNAL;
  return outcome_of(::send(socket.number, head.data(), head.size(), flags));
}

bool posix_world::can_send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                                descriptor_state& sink) noexcept {
  if (file.kind != medium::file || file.traits.uncached || sink.traits.may_block) return false;
  if (offset > static_cast<std::uint64_t>(std::numeric_limits<off_t>::max()) - count) return false;
  if (const std::optional<bool> known = ask_cache(file.number, offset, count)) return *known;
  // Files are read in runs and evicted in runs, so a byte from each run speaks for it.
  constexpr std::size_t run_bytes = 128 << 10;
  const auto has_byte = [&](std::size_t at) {
    std::byte ignored{};
    return read_file(file, {&ignored, 1}, offset + at, disk::cache_only) == 1;
  };
  for (std::size_t at = 0; at < count - 1; at += run_bytes) {
    if (!has_byte(at)) return false;
  }
  return has_byte(count - 1);
}

outcome posix_world::send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                               descriptor_state& sink) noexcept {
  auto from = static_cast<off_t>(offset);
  const corked full_packets(sink.number);
  const sigpipe_held quiet(sink.number);
  return quiet.after(outcome_of(::sendfile(sink.number, file.number, &from, count)), count);
}

}  // namespace evloom::detail
