// What a client asks in each protocol, and the exact answer that it must get.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace bench {

enum class protocol { echo, origin, http, redis };

protocol protocol_named(std::string_view name);

// Random bytes from the file `payload`. Each reply is a slice of them that starts elsewhere than
// the last, so that stale or swapped data shows. For HTTP, the file N is the slice that starts at
// N.
std::string_view payload();

// What a client sends through a proxy to the origin.
struct origin_request {
  std::uint32_t offset;
  std::uint32_t size;
  char padding[56];
};

class exchange {
 public:
  // `depth` is the number of Redis commands that are sent together, SET and GET by turns.
  exchange(protocol kind, std::size_t client, std::size_t bytes, std::size_t depth)
      : kind_(kind), client_(client), bytes_(bytes), depth_(depth) {}

  // Both give the bytes to send.
  std::string_view next();
  std::string_view repeat();
  // Fails unless these are the reply's next bytes. True once it is complete.
  bool check(std::string_view received);

  std::size_t requests() const { return depth_; }

 private:
  std::string_view next_slice();
  void add_redis_command();
  std::string_view skip_http_head(std::string_view received);

  protocol kind_;
  std::size_t client_, bytes_, depth_;
  std::size_t slices_ = 0, commands_ = 0;
  std::string request_, composed_reply_, http_head_;
  std::string_view last_value_, reply_, awaited_;
  bool in_http_head_ = false;
};

}  // namespace bench
