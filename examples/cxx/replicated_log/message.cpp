#include "replicated_log/message.hpp"

#include <sstream>

namespace replicated_log {

std::string to_line(const message& content) {
  std::string line = content.verb + ' ' + std::to_string(content.ballot);
  for (const std::string& entry : content.log) line.append(" ").append(entry);
  return line + '\n';
}

result<message> parse(std::string_view line) {
  std::istringstream words{std::string(line)};
  message content;
  if (!(words >> content.verb >> content.ballot)) return std::errc::bad_message;
  for (std::string entry; words >> entry;) content.log.push_back(entry);
  return content;
}

task<result<void>> send(connection& peer, const message& content) {
  const std::string line = to_line(content);
  co_return co_await peer.write_all(line);
}

task<result<message>> receive(connection& peer) {
  buffered_reader input(peer);
  // read_line would take a line that a crash has cut short.
  const result<std::string_view> line = co_await input.read_until("\n");
  if (!line) co_return line.error();
  co_return parse(*line);
}

task<result<message>> call(std::string where, const message& request) {
  result<connection> peer = co_await connect(where);
  if (!peer) co_return peer.error();
  if (const result<void> sent = co_await send(*peer, request); !sent) co_return sent.error();
  co_return co_await receive(*peer);
}

}  // namespace replicated_log
