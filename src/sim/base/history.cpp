#include "sim/base/history.hpp"

#include <array>
#include <cstdio>
#include <locale>

namespace evloom::detail::simulated {
namespace {

// The size of the character at the start, or 0 if it is malformed or could steer a terminal.
std::size_t printable_size(std::string_view text) {
  using decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const auto* const first = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* rest = first;
  char32_t letter = 0;
  char32_t* written = nullptr;
  std::mbstate_t state{};
  std::use_facet<decoder>(std::locale::classic())
      .in(state, first, first + text.size(), rest, &letter, &letter + 1, written);
  const bool controls = letter < 0x20 || (letter >= 0x7f && letter < 0xa0);
  const bool reorders =
      (letter >= 0x202a && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
  const bool is_surrogate = letter >= 0xd800 && letter < 0xe000;
  return controls || reorders || is_surrogate ? 0 : static_cast<std::size_t>(rest - first);
}

std::uint64_t digest_of(const_buffer payload) noexcept {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(payload.data()), payload.size()});
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t size = printable_size(text);
    if (size != 0) {
      safe.append(text.substr(0, size));
    } else {
      std::array<char, 5> escape{};
      std::snprintf(escape.data(), escape.size(), "\\x%02x", static_cast<unsigned char>(text[0]));
      safe.append(escape.data());
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return safe;
}

std::string count_of(std::uint64_t count, const char* noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::uint32_t history::add_host(std::string name) {
  hosts_.push_back(std::move(name));
  return static_cast<std::uint32_t>(hosts_.size() - 1);
}

void history::tell(std::uint32_t host, std::string text, const_buffer payload) {
  add({.time = time_.now(), .host = host, .text = std::move(text)}, payload);
}

void history::moved(std::uint32_t host, happening kind, std::uint64_t flow, std::uint64_t offset,
                    const_buffer payload) {
  add({time_.now(), host, kind, 0, flow, offset, payload.size()}, payload);
}

void history::add(occurrence&& latest, const_buffer payload) {
  if (listener_) listener_(line_for(latest), digest_of(payload));
  if (kept_.size() < limit_) {
    kept_.push_back(std::move(latest));
  } else if (limit_ != 0) {
    kept_[oldest_] = std::move(latest);
    if (++oldest_ == limit_) oldest_ = 0;
  }
  ++total_;
}

std::string history::words_for(const occurrence& past) {
  if (past.spell != nullptr) return past.spell(past);
  if (past.kind == happening::told) return printable(past.text);
  return (past.kind == happening::wrote ? "sends " : "reads ") + count_of(past.size, "byte") +
         " on connection " + std::to_string(past.flow / 2);
}

std::string history::line_for(const occurrence& past) const {
  constexpr std::size_t time_width = 12;
  std::string line = describe_time(past.time);
  line.insert(0, time_width - std::min(line.size(), time_width), ' ').append("  ");
  if (past.host != no_host) line.append(hosts_[past.host]).append(": ");
  return line.append(words_for(past));
}

std::string history::latest(std::size_t most) const {
  std::string text;
  for_latest(most, [&](const occurrence& past) { text.append(line_for(past)).push_back('\n'); });
  return text;
}

}  // namespace evloom::detail::simulated
