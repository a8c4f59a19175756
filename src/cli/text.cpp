#include "cli/text.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cwchar>

namespace evloom::cli {
namespace {

constexpr double longest_duration_seconds = 365 * 86400;

struct unit {
  std::string_view names;
  double seconds;
};

constexpr unit units[] = {
    {" ns nsec nanosecond nanoseconds ", 1e-9},
    {" us \u00b5s \u03bcs usec microsecond microseconds ", 1e-6},
    {" ms msec msecs millis millisecond milliseconds ", 1e-3},
    {" s sec secs second seconds ", 1},
    {" m min mins minute minutes ", 60},
    {" h hr hrs hour hours ", 3600},
    {" d day days ", 86400},
};

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

struct character {
  std::size_t bytes;
  // Negative if it must not reach a terminal.
  int width;
};

character first_character(std::string_view text) {
  std::mbstate_t state{};
  wchar_t wide = 0;
  const std::size_t bytes = std::mbrtowc(&wide, text.data(), text.size(), &state);
  if (bytes == 0 || bytes > text.size()) return {1, -1};
  const bool reorders = wide == 0x061c || wide == 0x200e || wide == 0x200f ||
                        (wide >= 0x202a && wide <= 0x202e) || (wide >= 0x2066 && wide <= 0x2069);
  return {bytes, reorders ? -1 : wcwidth(wide)};
}

}  // namespace

failure system_failure(const std::string& what, int exit_status) {
  return failure(what + ": " + std::strerror(errno), exit_status);
}

std::string trimmed_lower_case(std::string_view text) {
  skip_spaces(text);
  std::string result(text.substr(0, text.find_last_not_of(" \t\n") + 1));
  for (char& letter : result)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return result;
}

std::uint64_t parse_duration_ns(const std::string& option, const std::string& text) {
  const auto refuse = [&](const std::string& cause) {
    return failure(option + ": '" + text + "' " + cause + "; write it like 50ms, 1.5s or 1m30s",
                   usage_status);
  };
  const std::string clean = trimmed_lower_case(text);
  if (clean == "0") return 0;
  std::string_view rest = clean;
  double seconds = 0;
  do {
    double amount = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), amount);
    if (error != std::errc() || !std::isfinite(amount)) throw refuse("is not a duration");
    if (amount < 0) throw refuse("is negative");
    rest.remove_prefix(end - rest.data());
    if (rest.starts_with(',')) throw refuse("has a comma in place of a decimal point");
    skip_spaces(rest);

    const std::string name(rest.substr(0, rest.find_first_of("0123456789. ")));
    if (name.empty()) throw refuse("needs a unit");
    const unit* found = nullptr;
    for (const unit& candidate : units)
      if (candidate.names.find(' ' + name + ' ') != std::string_view::npos) found = &candidate;
    if (!found) throw refuse("has the unknown unit '" + name + "'");
    seconds += amount * found->seconds;
    rest.remove_prefix(name.size());
    skip_spaces(rest);
  } while (!rest.empty());
  if (seconds > longest_duration_seconds) throw refuse("is longer than a year");
  return std::llround(seconds * 1e9);
}

std::uint64_t parse_number(const std::string& option, const std::string& text) {
  const std::string clean = trimmed_lower_case(text);
  const bool hexadecimal = clean.starts_with("0x");
  const char* last = clean.data() + clean.size();
  std::uint64_t number = 0;
  const auto [end, error] =
      std::from_chars(clean.data() + (hexadecimal ? 2 : 0), last, number, hexadecimal ? 16 : 10);
  if (error == std::errc::result_out_of_range)
    throw failure(option + ": '" + text + "' does not fit in 64 bits", usage_status);
  if (error != std::errc() || end != last)
    throw failure(option + ": '" + text + "' is not a whole number from 0 up, such as 42 or 0x2a",
                  usage_status);
  return number;
}

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text = nullptr;
  const int length = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (length < 0) throw std::bad_alloc();
  std::string result(text, length);
  std::free(text);
  return result;
}

std::string format_duration(double seconds) {
  const auto three_digits = [](double amount, const char* name) {
    return format("%.*f %s", amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0, amount, name);
  };
  if (seconds < 999.5e-9) return format("%.0f ns", seconds * 1e9);
  if (seconds < 999.5e-6) return three_digits(seconds * 1e6, "us");
  if (seconds < 999.5e-3) return three_digits(seconds * 1e3, "ms");
  if (seconds < 59.95) return three_digits(seconds, "s");
  if (!(seconds < 100 * 3600)) return format("%.3g days", seconds / 86400);
  const int whole = static_cast<int>(std::lround(seconds));
  if (whole < 3600) return format("%dm%02ds", whole / 60, whole % 60);
  return format("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string count_of(std::int64_t count, const char* noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const character next = first_character(text);
    if (next.width >= 0) {
      result += text.substr(0, next.bytes);
    } else {
      for (const unsigned char byte : text.substr(0, next.bytes)) result += format("\\x%02x", byte);
    }
    text.remove_prefix(next.bytes);
  }
  return result;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const character next = first_character(text);
    width += std::max(next.width, 0);
    text.remove_prefix(next.bytes);
  }
  return width;
}

std::string clip(std::string_view text, std::size_t width) {
  if (display_width(text) <= width) return std::string(text);
  const std::size_t dots = std::min<std::size_t>(width, 2);
  std::string result;
  for (std::size_t used = dots;;) {
    const character next = first_character(text);
    used += std::max(next.width, 0);
    if (used > width) return result.append(dots, '.');
    result += text.substr(0, next.bytes);
    text.remove_prefix(next.bytes);
  }
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(fd, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void say(const std::string& message) { say_lines({message}); }

void say_lines(const std::vector<std::string>& messages) {
  std::string text;
  for (const std::string& message : messages) text += "evloom: " + printable(message) + '\n';
  write_all(STDERR_FILENO, text);
}

}  // namespace evloom::cli
