// Redis's protocol, RESP 2. Nothing here does I/O.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

inline constexpr std::size_t longest_request = 16 << 20;

// The views point into the parsed text, or for an inline command into `unquoted`.
struct command {
  std::vector<std::string_view> words;
  std::string unquoted;
};

// With neither a size nor an error, the command is incomplete.
struct parsed {
  std::size_t size = 0;
  const char* error = nullptr;
};

// These read the command at the start of `text`, which may have no words.
parsed parse_array(std::string_view text, std::size_t limit, command& into);
// Also takes an inline command.
parsed parse_request(std::string_view text, command& into);

// As Redis, it takes only what it would print: no plus sign, space or leading zero.
std::optional<std::int64_t> parse_integer(std::string_view text);

inline bool is_keyword(std::string_view word, std::string_view in_lower_case) {
  return std::equal(word.begin(), word.end(), in_lower_case.begin(), in_lower_case.end(),
                    [](char given, char letter) { return (given | ('a' - 'A')) == letter; });
}

// A line such as ":42\r\n" or "$5\r\n".
class number_line {
 public:
  number_line(char type, std::int64_t number) noexcept {
    text_[0] = type;
    char* const end = std::to_chars(&text_[1], &text_[text_.size() - 2], number).ptr;
    end[0] = '\r';
    end[1] = '\n';
    size_ = end + 2 - text_.data();
  }

  const char* data() const noexcept { return text_.data(); }
  std::size_t size() const noexcept { return size_; }

 private:
  std::array<char, 24> text_;
  std::size_t size_;
};

void append_bulk(std::string& out, std::string_view word);

}  // namespace kv
