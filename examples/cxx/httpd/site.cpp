#include "httpd/site.hpp"

#include <algorithm>
#include <evloom/file_system.hpp>

#include "httpd/request.hpp"
#include "httpd/response.hpp"

namespace httpd {
namespace {

using namespace evloom;

response_head refusal_of(const request& asked, http_status status) {
  if (status != HTTP_STATUS_METHOD_NOT_ALLOWED) return {status, 0, asked.keep_alive, {}};
  return {status, 0, asked.keep_alive, {"Allow: GET, HEAD"}};
}

response_head head_for(const request& asked, const file_path& path,
                       const result<file_system::cached_file>& found) {
  if (found) {
    const std::string_view type = media_type(path.decoded);
    return {HTTP_STATUS_OK, found->stat().size, asked.keep_alive, {"Content-Type: ", type}};
  }
  if (found.error() != std::errc::is_a_directory || path.is_index) {
    return refusal_of(asked, status_for(found.error()));
  }
  const std::string_view target = asked.target();
  const std::string_view query = target.substr(std::min(target.find('?'), target.size()));
  return {HTTP_STATUS_MOVED_PERMANENTLY,
          0,
          asked.keep_alive,
          {"Location: /", path.encoded, "/", query}};
}

task<result<void>> refuse(connection& peer, const request& asked, http_status status) {
  const response_head head = refusal_of(asked, status);
  co_return co_await peer.write_all(head.text());
}

task<result<void>> send_path(connection& peer, const request& asked, file_path path,
                             file_system::cache& files) {
  const result<file_system::cached_file> found = co_await files.open(path.decoded);
  const response_head head = head_for(asked, path, found);
  const std::optional<std::string_view> body = found && asked.wants_body ? found->contents() : "";
  if (body) {
    const std::array<const_buffer, 2> parts{head.text(), *body};
    co_return co_await peer.write_all(parts);
  }
  std::uint64_t offset = 0;
  co_return co_await peer.send_file(head.text(), found->source(), offset, found->stat().size);
}

task<result<void>> respond(connection& peer, const request& asked, file_system::cache& files) {
  if (asked.refusal != HTTP_STATUS_OK) return refuse(peer, asked, asked.refusal);
  std::optional<file_path> path = file_path::of(asked.target());
  if (!path) return refuse(peer, asked, HTTP_STATUS_BAD_REQUEST);
  return send_path(peer, asked, std::move(*path), files);
}

// Only a request that comes in pieces needs a timer. False if the client has gone.
task<bool> read_rest(buffered_reader& input, request& asked, duration patience) {
  const deadline end = loop_clock::now() + patience;
  do {
    const result<void> filled = co_await with_deadline(end, input.fill());
    if (filled.error() == errc::timed_out) asked.refusal = HTTP_STATUS_REQUEST_TIMEOUT;
    if (!filled) co_return asked.refusal != HTTP_STATUS_OK;
  } while (!asked.parse(input.buffered()));
  co_return true;
}

task<> converse(serving::client& client, file_system::cache& files, duration patience) {
  client.peer().read_ahead();
  buffered_reader input(client.peer());
  // A drain waits for the first request, since clients retry only on a connection that they have
  // used before.
  result<void> status = co_await input.fill();
  while (status) {
    // Some clients send a blank line after a request.
    input.consume(input.buffered().find_first_not_of("\r\n"));
    if (input.buffered().empty()) {
      status = co_await client.unless_draining(input.fill());
      continue;
    }
    request asked;
    if (!asked.parse(input.buffered())) {
      const bool has_answer = co_await read_rest(input, asked, patience);
      if (!has_answer) break;
    }
    if (client.draining()) asked.keep_alive = false;
    status = co_await respond(client.peer(), asked, files);
    if (!asked.keep_alive) break;
    input.consume(asked.size());
  }
}

}  // namespace

task<> serve(serving::server& server, file_system::directory root, duration patience) {
  file_system::cache files(std::move(root));
  co_await server.run(converse, std::ref(files), patience);
}

}  // namespace httpd
