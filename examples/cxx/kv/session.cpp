#include "kv/session.hpp"

#include <algorithm>
#include <evloom/compose.hpp>

namespace kv {
namespace {

using evloom::result;
using evloom::task;

// Nothing more is executed until these have gone, so a client that does not read is held back.
constexpr std::size_t batch_reply_bytes = 64 << 10;
// A publisher cannot be held back, so a subscriber that is this far behind is cut off.
constexpr std::size_t most_undelivered_bytes = 8 << 20;
// Room for the longest reply or message on top of either.
constexpr std::size_t output_limit = 2 * longest_request;

}  // namespace

session::session(evloom::serving::client& client, database& data) noexcept
    : client_(client),
      data_(data),
      input_(client.peer(), 2 * longest_request),
      output_(client.peer(), output_limit) {}

session::~session() {
  for (const std::string& channel : channels_) {
    auto* const found = data_.subscribers.find(channel);
    if (found == nullptr) continue;
    found->value.erase(number_);
    if (found->value.empty()) data_.subscribers.erase(*found);
  }
}

void session::reply_bulk(std::string_view text) {
  reply({number_line('$', static_cast<std::int64_t>(text.size())), text, std::string_view("\r\n")});
}

void session::reply_number(std::int64_t number) { reply({number_line(':', number)}); }

void session::reply_error(std::string text) {
  // It may quote the client, whose line breaks would end it early.
  const auto breaks_line = [](char letter) { return letter == '\r' || letter == '\n'; };
  std::replace_if(text.begin(), text.end(), breaks_line, ' ');
  reply({"-ERR ", text, "\r\n"});
}

bool session::deliver(std::string_view message) {
  if (output_.size() > most_undelivered_bytes) client_.peer().reset();
  if (client_.peer().is_open()) reply({message});
  return client_.peer().is_open();
}

session::next_step session::execute_batch() {
  const std::vector<std::string_view>& given = data_.current.words;
  for (bool is_first = true; output_.size() < batch_reply_bytes; is_first = false) {
    const parsed found = parse_request(input_.buffered(), data_.current);
    if (found.error != nullptr) {
      reply_error(std::string("Protocol error: ") + found.error);
      return next_step::hang_up;
    }
    if (found.size == 0) return next_step::read;
    if (!given.empty()) {
      // A message may tell of the writes before it, so they must be safe first.
      if (!is_first && !data_.log.is_synced() && is_keyword(given[0], "publish")) break;
      execute(given);
    }
    input_.consume(found.size);
  }
  return next_step::go_on;
}

task<result<void>> session::fill_while_subscribed() {
  const auto [filled, failed] = co_await evloom::any_of(input_.fill(), output_.pump());
  co_return filled ? *filled : failed.value_or(evloom::errc::closed);
}

task<result<void>> session::fill() {
  return channels_.empty() ? input_.fill() : fill_while_subscribed();
}

task<> session::converse(evloom::serving::client& client, database& data) {
  client.peer().read_ahead();
  session self(client, data);
  // A drain waits for the first command, which may be on its way.
  result<void> status = co_await self.input_.fill();
  while (status) {
    const next_step next = self.execute_batch();
    // Even a GET may have seen another client's write, which a crash could still undo.
    if (!data.log.is_synced()) co_await data.log.until_synced();
    status = co_await self.output_.flush();
    if (!status || next == next_step::hang_up) break;
    if (next == next_step::go_on) continue;
    status = co_await client.unless_draining(self.fill());
  }
}

task<> serve(evloom::serving::server& server, database& data) {
  co_await evloom::any_of(server.run(session::converse, std::ref(data)), data.log.commit_groups(),
                          data.items.free_expired());
}

}  // namespace kv
