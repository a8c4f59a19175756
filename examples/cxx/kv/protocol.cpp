#include "kv/protocol.hpp"

#include <algorithm>

namespace kv {
namespace {

constexpr std::int64_t most_words = 65536;
constexpr std::size_t longest_inline = 65536;
constexpr std::size_t most_digits = 18;
constexpr std::string_view blanks = " \t\r\v\f";

enum class reading { done, incomplete, malformed };

bool ends_line(std::string_view text, std::size_t at) {
  return at + 1 < text.size() && text[at] == '\r' && text[at + 1] == '\n';
}

// Reads a line such as "$5\r\n", and moves `at` past it.
inline reading read_number_line(std::string_view text, std::size_t& at, std::int64_t& number) {
  const bool negative = ++at < text.size() && text[at] == '-';
  const std::size_t first = negative ? ++at : at;
  for (number = 0; at < text.size() && text[at] >= '0' && text[at] <= '9'; ++at) {
    if (at - first == most_digits) return reading::malformed;
    number = 10 * number + (text[at] - '0');
  }
  if (at != first && ends_line(text, at)) {
    at += 2;
    if (negative) number = -number;
    return reading::done;
  }
  const bool may_go_on = at == text.size() || (at != first && text.substr(at) == "\r");
  return may_go_on ? reading::incomplete : reading::malformed;
}

// `rest` begins after a backslash.
char take_escape(std::string_view& rest) {
  unsigned char byte = 0;
  if (rest.size() > 2 && rest[0] == 'x' &&
      std::from_chars(&rest[1], rest.data() + 3, byte, 16).ptr == rest.data() + 3) {
    rest.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = rest[0];
  rest.remove_prefix(1);
  const std::size_t known = std::string_view("nrtba").find(letter);
  return known != std::string_view::npos ? "\n\r\t\b\a"[known] : letter;
}

// Moves one word from `rest` to `out`. False if its quotes do not match.
bool take_word(std::string_view& rest, std::string& out) {
  const auto at_blank = [&] { return rest.empty() || blanks.find(rest[0]) != blanks.npos; };
  for (char quote = 0; quote != 0 || !at_blank();) {
    if (rest.empty()) return false;
    const char letter = rest[0];
    rest.remove_prefix(1);
    if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      return at_blank();
    } else {
      const bool escapes = quote == '"' ? !rest.empty() : quote != 0 && rest.starts_with('\'');
      out += letter == '\\' && escapes ? take_escape(rest) : letter;
    }
  }
  return true;
}

parsed parse_inline(std::string_view text, command& into) {
  const std::size_t end = text.substr(0, longest_inline).find('\n');
  if (end == std::string_view::npos) {
    return {.error = text.size() >= longest_inline ? "too big inline request" : nullptr};
  }
  into.words.clear();
  into.unquoted.clear();
  // It never grows past this, so the views stay valid.
  into.unquoted.reserve(end);
  for (std::string_view rest = text.substr(0, end);;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
    if (rest.empty()) return {.size = end + 1};
    const std::size_t start = into.unquoted.size();
    if (!take_word(rest, into.unquoted)) return {.error = "unbalanced quotes in request"};
    into.words.push_back(std::string_view(into.unquoted).substr(start));
  }
}

}  // namespace

parsed parse_array(std::string_view text, std::size_t limit, command& into) {
  into.words.clear();
  if (text.empty()) return {};
  if (text[0] != '*') return {.error = "expected '*'"};
  std::size_t at = 0;
  std::int64_t count = 0;
  reading found = read_number_line(text, at, count);
  if (found == reading::incomplete) return {};
  if (found == reading::malformed || count > most_words) {
    return {.error = "invalid multibulk length"};
  }
  for (; count > 0; --count) {
    if (at == text.size()) return {};
    if (text[at] != '$') return {.error = "expected '$'"};
    std::int64_t length = 0;
    found = read_number_line(text, at, length);
    if (found == reading::incomplete) return {};
    const auto size = static_cast<std::size_t>(length);
    if (found == reading::malformed || length < 0 || at + size + 2 > limit) {
      return {.error = "invalid bulk length"};
    }
    if (text.size() - at < size + 2) return {};
    if (!ends_line(text, at + size)) return {.error = "expected the end of a bulk string"};
    into.words.emplace_back(text.data() + at, size);
    at += size + 2;
  }
  return {.size = at};
}

parsed parse_request(std::string_view text, command& into) {
  if (text.empty()) return {};
  return text[0] == '*' ? parse_array(text, longest_request, into) : parse_inline(text, into);
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (text != "0" && (text.starts_with('0') || text.starts_with("-0"))) return std::nullopt;
  return number;
}

void append_bulk(std::string& out, std::string_view word) {
  const number_line length('$', static_cast<std::int64_t>(word.size()));
  out.append(length.data(), length.size()).append(word).append("\r\n");
}

}  // namespace kv
