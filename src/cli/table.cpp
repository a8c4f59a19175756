#include "cli/table.hpp"

#include <unistd.h>

#include <cstdlib>

#include "cli/text.hpp"

namespace evloom::cli {
namespace {

const char* escape_for(style look) {
  switch (look) {
    case style::strong:
    case style::heading: return "\033[1m";
    case style::good: return "\033[32m";
    case style::warning: return "\033[33m";
    case style::alarm: return "\033[1;31m";
    case style::accent: return "\033[36m";
    default: return nullptr;
  }
}

}  // namespace

span::span(const std::string& raw_text, style text_style)
    : text(printable(raw_text)), look(text_style) {}

page lay_out(const std::vector<column>& columns, const std::vector<line>& rows) {
  page lines(1);
  for (const column& each : columns) lines[0].emplace_back(each.title, style::heading);
  lines.insert(lines.end(), rows.begin(), rows.end());

  for (std::size_t i = 0; i < columns.size(); ++i) {
    std::size_t width = 0;
    for (line& cells : lines) {
      if (columns[i].max_width != 0) cells[i].text = clip(cells[i].text, columns[i].max_width);
      width = std::max(width, display_width(cells[i].text));
    }
    for (line& cells : lines) {
      std::string& text = cells[i].text;
      const std::size_t padding = width - display_width(text);
      text.insert(columns[i].right_aligned ? 0 : text.size(), padding, ' ');
      text += "  ";
    }
  }
  for (line& cells : lines) {
    while (cells.size() > 1 && cells.back().text.find_first_not_of(' ') == std::string::npos)
      cells.pop_back();
    cells.back().text.erase(cells.back().text.find_last_not_of(' ') + 1);
  }
  return lines;
}

bool output_takes_escapes() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) && terminal && std::strcmp(terminal, "dumb") != 0;
}

bool colour_is_wanted() {
  const char* refusal = std::getenv("NO_COLOR");
  return output_takes_escapes() && !(refusal && *refusal);
}

void print(const page& lines) {
  const bool colour = colour_is_wanted();
  std::string text;
  for (const line& spans : lines) {
    for (const span& each : spans) {
      const char* escape = colour ? escape_for(each.look) : nullptr;
      text += escape ? escape + each.text + "\033[0m" : each.text;
    }
    text += '\n';
  }
  print_text(text);
}

void print_text(const std::string& text) {
  if (!write_all(STDOUT_FILENO, text)) throw system_failure("cannot write to standard output");
}

}  // namespace evloom::cli
