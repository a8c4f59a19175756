// What each command does. The replies, errors included, are those of Redis 7.
#include <algorithm>

#include "kv/session.hpp"

namespace kv {
namespace {

using namespace std::string_view_literals;

constexpr const char* not_an_integer = "value is not an integer or out of range";
constexpr std::size_t longest_quotation = 128;

std::string quotation(std::string_view word) {
  return '\'' + std::string(word.substr(0, longest_quotation)) + '\'';
}

}  // namespace

void session::execute(words given) {
  struct definition {
    std::string_view name;
    std::size_t fewest_words;
    std::size_t most_words;
    void (session::*perform)(words);
  };
  static constexpr std::array<definition, 9> known{{
      {"get", 2, 2, &session::get},
      {"set", 3, SIZE_MAX, &session::set},
      {"incr", 2, 2, &session::incr},
      {"del", 2, SIZE_MAX, &session::del},
      {"ping", 1, 2, &session::ping},
      {"publish", 3, 3, &session::publish},
      {"subscribe", 2, SIZE_MAX, &session::subscribe},
      {"config", 2, SIZE_MAX, &session::config},
      {"command", 1, SIZE_MAX, &session::describe_commands},
  }};
  for (const definition& each : known) {
    if (!is_keyword(given[0], each.name)) continue;
    if (given.size() < each.fewest_words || given.size() > each.most_words) {
      return reply_error("wrong number of arguments for " + quotation(each.name) + " command");
    }
    if (!channels_.empty() && each.name != "ping" && each.name != "subscribe") {
      return reply_error("Can't execute " + quotation(each.name) +
                         ": only SUBSCRIBE / PING are allowed in this context");
    }
    return (this->*each.perform)(given);
  }
  refuse_unknown(given);
}

void session::refuse_unknown(words given) {
  std::string arguments;
  for (const std::string_view word : given.subspan(1)) {
    if (arguments.size() < longest_quotation) arguments += quotation(word) + ' ';
  }
  reply_error("unknown command " + quotation(given[0]) +
              ", with args beginning with: " + arguments);
}

void session::write(std::string_view key, std::string_view value, moment expiry) {
  data_.log.record_set(key, value, expiry);
  data_.items.set(key, value, expiry);
}

void session::ping(words given) {
  if (channels_.empty() && given.size() == 1) return reply({"+PONG\r\n"sv});
  if (!channels_.empty()) reply({"*2\r\n$4\r\npong\r\n"sv});
  reply_bulk(given.size() == 2 ? given[1] : "");
}

void session::get(words given) {
  const store::item* const found = data_.items.find(given[1]);
  if (found == nullptr) return reply({"$-1\r\n"sv});
  reply_bulk(found->value);
}

void session::set(words given) {
  moment expiry = never;
  if (given.size() != 3) {
    const bool in_seconds = is_keyword(given[3], "ex");
    if (given.size() != 5 || !(in_seconds || is_keyword(given[3], "px"))) {
      return reply_error("syntax error");
    }
    const std::optional<std::int64_t> count = parse_integer(given[4]);
    if (!count) return reply_error(not_an_integer);
    const std::int64_t unit = in_seconds ? 1000 : 1;
    if (*count <= 0 || *count > (INT64_MAX - now()) / unit) {
      return reply_error("invalid expire time in 'set' command");
    }
    expiry = now() + *count * unit;
  }
  write(given[1], given[2], expiry);
  reply({"+OK\r\n"sv});
}

void session::del(words given) {
  std::int64_t count = 0;
  for (const std::string_view key : given.subspan(1)) {
    if (data_.items.find(key) == nullptr) continue;
    data_.log.record_delete(key);
    data_.items.erase(key);
    ++count;
  }
  reply_number(count);
}

void session::incr(words given) {
  const store::item* const found = data_.items.find(given[1]);
  const std::optional<std::int64_t> before = found != nullptr ? parse_integer(found->value) : 0;
  if (!before) return reply_error(not_an_integer);
  if (*before == INT64_MAX) return reply_error("increment or decrement would overflow");
  write(given[1], std::to_string(*before + 1), found != nullptr ? found->expiry : never);
  reply_number(*before + 1);
}

void session::publish(words given) {
  const auto* const found = data_.subscribers.find(given[1]);
  if (found == nullptr) return reply_number(0);
  std::string message = "*3\r\n$7\r\nmessage\r\n";
  append_bulk(message, given[1]);
  append_bulk(message, given[2]);
  std::int64_t reached = 0;
  for (const auto& [number, each] : found->value) reached += each->deliver(message) ? 1 : 0;
  reply_number(reached);
}

void session::subscribe(words given) {
  for (const std::string_view name : given.subspan(1)) {
    const std::string& channel = *channels_.emplace(name).first;
    data_.subscribers.find_or_add(channel).value.emplace(number_, this);
    reply({"*3\r\n$9\r\nsubscribe\r\n"sv});
    reply_bulk(channel);
    reply_number(static_cast<std::int64_t>(channels_.size()));
  }
}

// Only what redis-benchmark asks before it starts.
void session::config(words given) {
  if (!is_keyword(given[1], "get")) return reply_error("unknown subcommand " + quotation(given[1]));
  if (given.size() == 2) return reply_error("wrong number of arguments for 'config|get' command");
  const auto is_asked = [&](std::string_view name) {
    return std::any_of(given.begin() + 2, given.end(),
                       [&](std::string_view word) { return is_keyword(word, name); });
  };
  std::vector<std::string_view> answer;
  if (is_asked("save")) answer = {"save", ""};
  if (is_asked("appendonly")) {
    answer.emplace_back("appendonly");
    answer.emplace_back(data_.log.is_open() ? "yes" : "no");
  }
  reply({number_line('*', static_cast<std::int64_t>(answer.size()))});
  for (const std::string_view word : answer) reply_bulk(word);
}

// redis-cli asks, for its hints.
void session::describe_commands(words /*given*/) { reply({"*0\r\n"sv}); }

}  // namespace kv
