#include "httpd/response.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ctime>
#include <evloom/loop.hpp>

namespace httpd {
namespace {

// Formatted once a second on each thread.
std::string_view current_date() {
  thread_local std::time_t formatted = -1;
  thread_local std::array<char, 32> text;
  thread_local std::size_t size = 0;
  const auto now = static_cast<std::time_t>(ev_now(evloom::loop::current().native()));
  if (std::exchange(formatted, now) != now) {
    std::tm parts{};
    gmtime_r(&now, &parts);
    size = std::strftime(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT", &parts);
  }
  return {text.data(), size};
}

}  // namespace

response_head::response_head(http_status status, std::uint64_t length, bool keep_alive,
                             std::initializer_list<std::string_view> field) {
  // For all but `field`, with the longest reason, date and length.
  std::size_t room = 192;
  for (const std::string_view piece : field) room += piece.size();
  storage_ = evloom::lowlevel::pooled_buffer(room);

  append("HTTP/1.1 ");
  append(status);
  append(" ");
  append(http_status_str(status));
  append("\r\nDate: ");
  append(current_date());
  append("\r\nContent-Length: ");
  append(length);
  append(keep_alive ? "\r\nConnection: keep-alive\r\n" : "\r\nConnection: close\r\n");
  for (const std::string_view piece : field) append(piece);
  append(field.size() != 0 ? "\r\n\r\n" : "\r\n");
}

void response_head::append(std::string_view piece) noexcept {
  size_ += piece.copy(reinterpret_cast<char*>(storage_.data()) + size_, piece.size());
}

void response_head::append(std::uint64_t number) noexcept {
  char* const begin = reinterpret_cast<char*>(storage_.data());
  size_ = std::to_chars(begin + size_, begin + storage_.size(), number).ptr - begin;
}

std::string_view media_type(std::string_view path) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 8> known{{
      {".html", "text/html; charset=utf-8"},
      {".txt", "text/plain; charset=utf-8"},
      {".css", "text/css"},
      {".js", "text/javascript"},
      {".json", "application/json"},
      {".svg", "image/svg+xml"},
      {".png", "image/png"},
      {".jpg", "image/jpeg"},
  }};
  const std::string_view given = path.substr(std::min(path.rfind('.'), path.size()));
  const auto matches = [](unsigned char letter, char lower) {
    return std::tolower(letter) == lower;
  };
  for (const auto& [ending, type] : known) {
    if (std::equal(given.begin(), given.end(), ending.begin(), ending.end(), matches)) return type;
  }
  return "application/octet-stream";
}

http_status status_for(std::error_code error) {
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory ||
      error == std::errc::filename_too_long) {
    return HTTP_STATUS_NOT_FOUND;
  }
  if (error == std::errc::permission_denied || error == std::errc::too_many_symbolic_link_levels ||
      error == std::errc::is_a_directory) {
    return HTTP_STATUS_FORBIDDEN;
  }
  return HTTP_STATUS_INTERNAL_SERVER_ERROR;
}

}  // namespace httpd
