#include "httpd/request.hpp"

#include <algorithm>
#include <charconv>

namespace httpd {
namespace {

constexpr std::size_t longest_request = 8192;
constexpr std::string_view index_name = "index.html";

request& owner_of(const http_parser* parser) { return *static_cast<request*>(parser->data); }

// Gives the end of what it wrote, or null for a bad escape.
char* percent_decode(std::string_view text, char* out) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      const char* const end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (end - digits.begin() != 2 || byte == 0) return nullptr;
      at += 2;
    }
    *out++ = static_cast<char>(byte);
  }
  return out;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): constinit runs no code.
constinit const http_parser_settings request::hooks = []() noexcept {
  http_parser_settings made{};
  made.on_url = [](http_parser* parser, const char* text, std::size_t size) {
    request& self = owner_of(parser);
    if (self.target_size_ == 0) self.target_start_ = text - self.text_;
    self.target_size_ += size;
    return 0;
  };
  made.on_headers_complete = [](http_parser* parser) {
    owner_of(parser).has_headers_ = true;
    return 0;
  };
  made.on_message_complete = [](http_parser* parser) {
    request& self = owner_of(parser);
    self.complete_ = true;
    self.wants_body = parser->method != HTTP_HEAD;
    self.keep_alive = http_should_keep_alive(parser) != 0;
    if (parser->method != HTTP_GET && parser->method != HTTP_HEAD) {
      self.refusal = HTTP_STATUS_METHOD_NOT_ALLOWED;
    }
    // What follows belongs to the next request.
    http_parser_pause(parser, 1);
    return 0;
  };
  return made;
}();

bool request::parse(std::string_view received) noexcept {
  parser_.data = this;
  text_ = received.data();
  const std::string_view fresh = received.substr(size_, longest_request - size_);
  size_ += http_parser_execute(&parser_, &hooks, fresh.data(), fresh.size());
  if (complete_) return true;
  if (size_ == longest_request) {
    refusal =
        has_headers_ ? HTTP_STATUS_PAYLOAD_TOO_LARGE : HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
  } else if (parser_.http_errno != HPE_OK) {
    refusal = HTTP_STATUS_BAD_REQUEST;
  }
  return refusal != HTTP_STATUS_OK;
}

std::optional<file_path> file_path::of(std::string_view target) {
  http_parser_url url{};
  if (http_parser_parse_url(target.data(), target.size(), 0, &url) != 0) return std::nullopt;
  std::string_view path = target.substr(url.field_data[UF_PATH].off, url.field_data[UF_PATH].len);
  path.remove_prefix(std::min(path.find_first_not_of("/\\"), path.size()));

  evloom::lowlevel::pooled_buffer storage(path.size() + index_name.size());
  char* const begin = reinterpret_cast<char*>(storage.data());
  char* end = percent_decode(path, begin);
  if (end == nullptr) return std::nullopt;
  const bool is_index = end == begin || end[-1] == '/';
  if (is_index) end += index_name.copy(end, index_name.size());
  return file_path{path, std::string_view(begin, end), is_index, std::move(storage)};
}

}  // namespace httpd
