// Flags and errors that mean the same everywhere, or that a system can do without.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace evloom::detail {

#ifdef __APPLE__
// On a blocking socket, a send waits for room in spite of MSG_DONTWAIT. It heeds MSG_NBIO, which
// only the kernel's own headers name (sosendcheck).
inline constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL | 0x20000;

inline const timespec& time_modified(const struct stat& file) noexcept { return file.st_mtimespec; }

// fsync leaves the bytes in the drive's cache (fsync(2)). Some file systems can do no more.
inline int sync_everything(int file) noexcept {
  if (::fcntl(file, F_FULLFSYNC) == 0) return 0;
  return errno == ENOTSUP || errno == ENOTTY || errno == EINVAL ? ::fsync(file) : -1;
}
inline int sync_data(int file) noexcept { return sync_everything(file); }
#else
inline constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

inline const timespec& time_modified(const struct stat& file) noexcept { return file.st_mtim; }

inline int sync_everything(int file) noexcept { return ::fsync(file); }
inline int sync_data(int file) noexcept { return ::fdatasync(file); }
#endif

// Whether a new descriptor can be close-on-exec from its birth. The portable variant on Linux goes
// without, so that macOS's way is tested.
#if defined(SOCK_CLOEXEC) && !(EVLOOM_CXX_PORTABLE && defined(__linux__))
#define EVLOOM_HAVE_CLOEXEC_FLAGS 1
inline constexpr int receive_as_cloexec = MSG_CMSG_CLOEXEC;
#else
#define EVLOOM_HAVE_CLOEXEC_FLAGS 0
inline constexpr int receive_as_cloexec = 0;
#endif

#ifdef O_DIRECT
inline constexpr int open_uncached = O_DIRECT;
#else
inline constexpr int open_uncached = 0;
#endif

// Opens a directory that need not be readable.
#ifdef O_PATH
inline constexpr int open_for_lookup = O_PATH;
#else
inline constexpr int open_for_lookup = O_SEARCH;
#endif

// What O_NOFOLLOW says of a link: EMLINK on FreeBSD, and EFTYPE on NetBSD (open(2)).
inline bool is_refusal_of_link(long error) noexcept {
#ifdef EFTYPE
  if (error == EFTYPE) return true;
#endif
  return error == ELOOP || error == EMLINK;
}

}  // namespace evloom::detail
