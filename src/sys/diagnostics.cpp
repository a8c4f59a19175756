#include "sys/diagnostics.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "sys/clock.hpp"

namespace evloom::sys {
namespace {

void write_line(const char* lead, const char* text) {
  // A full pipe would block the loop, and one without a reader would raise SIGPIPE.
  pollfd log{STDERR_FILENO, POLLOUT, 0};
  if (poll(&log, 1, 0) >= 0 && log.revents != POLLOUT) return;
  char line[320];
  const int length = snprintf(line, sizeof line, "evloom: %.40s%.255s\n", lead, text);
  // There is nowhere left to report a failure.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line, length);
}

}  // namespace

void warn(const char* text) {
  constexpr uint32_t lines_per_window = 10;
  constexpr uint32_t window_seconds = 10;
  static std::atomic<uint32_t> window_end{0};
  static std::atomic<uint32_t> lines{0};
  const auto now = static_cast<uint32_t>(monotonic_time());
  if (now >= window_end) {
    window_end = now + window_seconds;
    lines = 0;
  }
  const uint32_t number = ++lines;
  if (number < lines_per_window) write_line("", text);
  if (number == lines_per_window)
    write_line("", "more errors follow; they are not shown for up to 10 seconds");
}

void abort_with(const char* lead, const char* text) {
  write_line(lead, text);
  abort();
}

}  // namespace evloom::sys
