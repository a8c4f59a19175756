// Parsing a request where it lies, in the reader's buffer.
#pragma once

#include <http_parser.h>

#include <evloom/lowlevel/pooled_buffer.hpp>
#include <optional>
#include <string_view>

namespace httpd {

class request {
 public:
  request() noexcept { http_parser_init(&parser_, HTTP_REQUEST); }

  // `received` starts where the request does, each time. True once it is complete or refused.
  bool parse(std::string_view received) noexcept;

  std::size_t size() const noexcept { return size_; }
  // Valid for as long as the text that was last parsed.
  std::string_view target() const noexcept { return {text_ + target_start_, target_size_}; }

  http_status refusal = HTTP_STATUS_OK;
  bool wants_body = true;
  bool keep_alive = false;

 private:
  static const http_parser_settings hooks;

  http_parser parser_;
  const char* text_ = nullptr;
  std::size_t size_ = 0;
  // Offsets, because the text moves as more of it arrives.
  std::size_t target_start_ = 0;
  std::size_t target_size_ = 0;
  bool has_headers_ = false;
  bool complete_ = false;
};

// The file that a request's target names.
struct file_path {
  // Nothing if the target is malformed.
  static std::optional<file_path> of(std::string_view target);

  // Both are without the leading slashes. The second ends in index.html if it names a folder.
  std::string_view encoded;
  std::string_view decoded;
  bool is_index;
  evloom::lowlevel::pooled_buffer storage;
};

}  // namespace httpd
