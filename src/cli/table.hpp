// Styled lines, which go either to ncurses or to standard output.
#pragma once

#include <string>
#include <vector>

namespace evloom::cli {

enum class style { plain, strong, heading, good, warning, alarm, accent };

struct span {
  span(const std::string& raw_text, style text_style = style::plain);
  span(const char* raw_text, style text_style = style::plain)
      : span(std::string(raw_text), text_style) {}

  // Always printable.
  std::string text;
  style look;
};

using line = std::vector<span>;
using page = std::vector<line>;

struct column {
  const char* title;
  bool right_aligned = false;
  // Longer cells are clipped; 0 means no limit.
  std::size_t max_width = 0;
};

// A heading, then one line for each row.
page lay_out(const std::vector<column>& columns, const std::vector<line>& rows);

bool output_takes_escapes();
bool colour_is_wanted();
// In colour only on a terminal.
void print(const page& lines);
void print_text(const std::string& text);

}  // namespace evloom::cli
