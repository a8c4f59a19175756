#pragma once

#include <string>

namespace evloom::cli {

struct program_view;

// In quotes and in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

std::string watchers_json(const program_view& view);
std::string tasks_json(const program_view& view);
std::string top_json(const program_view& before, const program_view& now);

}  // namespace evloom::cli
