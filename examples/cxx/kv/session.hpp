// One client's conversation with the database.
#pragma once

#include <evloom/serving.hpp>
#include <evloom/streams.hpp>
#include <map>
#include <set>

#include "kv/log.hpp"
#include "kv/protocol.hpp"

namespace kv {

class session;

struct database {
  store items;
  write_log log;
  // By their numbers, since an order by address would differ between runs of a simulation.
  table<std::map<std::uint64_t, session*>> subscribers;
  std::uint64_t sessions_made = 0;
  // One is enough, since no command waits.
  command current;
};

// Serves until `server` has drained. Throws if the log cannot be written.
evloom::task<> serve(evloom::serving::server& server, database& data);

class session {
 public:
  session(evloom::serving::client& client, database& data) noexcept;
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  static evloom::task<> converse(evloom::serving::client& client, database& data);

 private:
  using words = std::span<const std::string_view>;
  enum class next_step { read, go_on, hang_up };

  void reply(std::initializer_list<evloom::const_buffer> parts) {
    // The client would take each later reply for an earlier command's.
    if (!output_.try_write(parts)) client_.peer().reset();
  }

  // session.cpp
  next_step execute_batch();
  evloom::task<evloom::result<void>> fill();
  evloom::task<evloom::result<void>> fill_while_subscribed();
  void reply_bulk(std::string_view text);
  void reply_number(std::int64_t number);
  void reply_error(std::string text);
  bool deliver(std::string_view message);

  // commands.cpp
  void execute(words given);
  void refuse_unknown(words given);
  void write(std::string_view key, std::string_view value, moment expiry);
  void ping(words given);
  void get(words given);
  void set(words given);
  void del(words given);
  void incr(words given);
  void publish(words given);
  void subscribe(words given);
  void config(words given);
  void describe_commands(words given);

  evloom::serving::client& client_;
  database& data_;
  std::uint64_t number_ = ++data_.sessions_made;
  evloom::buffered_reader input_;
  evloom::streams::buffered_writer output_;
  std::set<std::string> channels_;
};

}  // namespace kv
