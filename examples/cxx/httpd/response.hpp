// The head of a response.
#pragma once

#include <http_parser.h>

#include <cstdint>
#include <evloom/buffer.hpp>
#include <evloom/lowlevel/pooled_buffer.hpp>
#include <initializer_list>
#include <string_view>
#include <system_error>

namespace httpd {

class response_head {
 public:
  // `field` is the pieces of one more header line, or empty.
  response_head(http_status status, std::uint64_t length, bool keep_alive,
                std::initializer_list<std::string_view> field);

  evloom::const_buffer text() const noexcept { return {storage_.data(), size_}; }

 private:
  void append(std::string_view piece) noexcept;
  void append(std::uint64_t number) noexcept;

  evloom::lowlevel::pooled_buffer storage_;
  std::size_t size_ = 0;
};

std::string_view media_type(std::string_view path);
http_status status_for(std::error_code error);

}  // namespace httpd
