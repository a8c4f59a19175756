// Text on its way in from the command line, and on its way out to a terminal.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace evloom::cli {

// Ends the command with a message and an exit status.
struct failure : std::runtime_error {
  explicit failure(const std::string& message, int exit_status = 1)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

inline constexpr int usage_status = 2;

// "WHAT: " and the text for errno.
failure system_failure(const std::string& what, int exit_status = 1);

// Each throws a failure that names `option` and the cause.
std::uint64_t parse_duration_ns(const std::string& option, const std::string& text);
std::uint64_t parse_number(const std::string& option, const std::string& text);

std::string trimmed_lower_case(std::string_view text);

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);
std::string format_duration(double seconds);
inline std::string format_duration_ns(std::uint64_t nanoseconds) {
  return format_duration(static_cast<double>(nanoseconds) * 1e-9);
}
// "1 loop", "2 loops".
std::string count_of(std::int64_t count, const char* noun);

// Replaces with \xNN each byte that is invalid in this locale or could steer a terminal.
std::string printable(std::string_view text);
// Both take printable text. `clip` ends what it has shortened with "..".
std::size_t display_width(std::string_view text);
std::string clip(std::string_view text, std::size_t width);

// Waits for room, as a program that shares the stream may have made it non-blocking.
// False, with errno set, if it fails.
bool write_all(int fd, std::string_view text);

// Prints "evloom: " and a printable form of each message on stderr, as one write.
void say(const std::string& message);
void say_lines(const std::vector<std::string>& messages);

// A string from shared memory, where nothing guarantees a terminator.
template <std::size_t Size>
std::string text_of(const char (&characters)[Size]) {
  return {characters, strnlen(characters, Size)};
}

// The same for one of several, where 0 stands for the empty one.
template <std::size_t Size>
std::string text_at(const char (&texts)[Size], std::size_t offset) {
  if (offset == 0 || offset >= Size) return "";
  return {texts + offset, strnlen(texts + offset, Size - offset)};
}

inline std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace evloom::cli
