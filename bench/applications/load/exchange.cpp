#include "exchange.hpp"

#include <cstring>
#include <fstream>
#include <sstream>

#include "support.hpp"

namespace bench {
namespace {

constexpr std::size_t slice_starts = 4093;
constexpr std::size_t http_files = 4;
constexpr std::size_t keys_for_each_client = 8;

void add_bulk_string(std::string& text, std::string_view value) {
  text.append("$").append(std::to_string(value.size())).append("\r\n").append(value).append("\r\n");
}

}  // namespace

protocol protocol_named(std::string_view name) {
  if (name == "echo") return protocol::echo;
  if (name == "origin") return protocol::origin;
  if (name == "http") return protocol::http;
  require(name == "redis", "the protocol must be echo, origin, http or redis");
  return protocol::redis;
}

std::string_view payload() {
  static const std::string bytes = (std::ostringstream() << std::ifstream("payload").rdbuf()).str();
  return bytes;
}

std::string_view exchange::next_slice() {
  const std::size_t starts = kind_ == protocol::http ? http_files : slice_starts;
  require(payload().size() >= bytes_ + starts, "the file 'payload' is missing or too short");
  return payload().substr((client_ * 31 + slices_++) % starts, bytes_);
}

void exchange::add_redis_command() {
  const bool sets = commands_ % 2 == 0;
  const std::size_t key = client_ * keys_for_each_client + commands_ / 2 % keys_for_each_client;
  ++commands_;
  request_ += sets ? "*3\r\n$3\r\nSET\r\n" : "*2\r\n$3\r\nGET\r\n";
  add_bulk_string(request_, "key:" + std::to_string(key));
  if (sets) {
    last_value_ = next_slice();
    composed_reply_ += "+OK\r\n";
  }
  add_bulk_string(sets ? request_ : composed_reply_, last_value_);
}

std::string_view exchange::next() {
  request_.clear();
  if (kind_ == protocol::redis) {
    composed_reply_.clear();
    for (std::size_t left = depth_; left != 0; --left) add_redis_command();
    reply_ = composed_reply_;
    return repeat();
  }
  reply_ = next_slice();
  const auto offset = static_cast<std::uint32_t>(reply_.data() - payload().data());
  if (kind_ == protocol::echo) {
    request_ = reply_;
  } else if (kind_ == protocol::http) {
    request_.append("GET /").append(std::to_string(offset));
    request_.append(" HTTP/1.1\r\nHost: localhost\r\n\r\n");
  } else {
    const origin_request asked{offset, static_cast<std::uint32_t>(bytes_), {}};
    request_.assign(reinterpret_cast<const char*>(&asked), sizeof asked);
  }
  return repeat();
}

std::string_view exchange::repeat() {
  awaited_ = reply_;
  in_http_head_ = kind_ == protocol::http;
  http_head_.clear();
  return request_;
}

std::string_view exchange::skip_http_head(std::string_view received) {
  constexpr std::string_view blank_line = "\r\n\r\n";
  constexpr std::size_t longest_head = 1024;
  const std::size_t earlier = http_head_.size();
  http_head_.append(received.substr(0, longest_head));
  const std::size_t end = http_head_.find(blank_line);
  if (end == std::string::npos) {
    require(http_head_.size() < longest_head, "a response's head has no end");
    return {};
  }
  const std::string length = "\r\ncontent-length: " + std::to_string(bytes_) + "\r\n";
  if (!http_head_.starts_with("HTTP/1.1 200 ") ||
      strcasestr(http_head_.c_str(), length.c_str()) == nullptr) {
    fail("a wrong response: " + http_head_.substr(0, end));
  }
  in_http_head_ = false;
  return received.substr(end + blank_line.size() - earlier);
}

bool exchange::check(std::string_view received) {
  if (in_http_head_) received = skip_http_head(received);
  require(awaited_.starts_with(received), "a reply has the wrong bytes, or too many");
  awaited_.remove_prefix(received.size());
  return awaited_.empty();
}

}  // namespace bench
