// Writes the body of an http or https URL to standard output.
#include <http_parser.h>

#include <algorithm>
#include <cstdio>
#include <evloom/evloom.hpp>
#include <evloom/streams.hpp>
#include <evloom/tls.hpp>

using namespace evloom;
using namespace std::chrono_literals;

namespace {

// For connecting, and for each piece of the response.
constexpr auto patience = 30s;

struct location {
  bool secure = false;
  std::string host;
  std::string authority;
  std::string port;
  std::string target;
};

// A request line may hold only ASCII.
std::string percent_encoded(std::string_view target) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : target) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x80) {
      encoded += letter;
    } else {
      encoded += {'%', digits[byte / 16], digits[byte % 16]};
    }
  }
  return encoded;
}

location parse_url(const std::string& text) {
  const std::size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  std::string url = text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
  // A fragment is never sent, and the parser refuses one straight after the host.
  url = url.substr(0, url.find('#'));
  http_parser_url parts{};
  const bool valid = http_parser_parse_url(url.data(), url.size(), 0, &parts) == 0;
  const auto part = [&](http_parser_url_fields field) {
    return url.substr(parts.field_data[field].off, parts.field_data[field].len);
  };
  std::string scheme = url.substr(0, url.find("://"));
  for (char& letter : scheme) letter = std::tolower(static_cast<unsigned char>(letter));
  if (scheme != "http" && scheme != "https") {
    throw std::runtime_error("the URL must start with http:// or https://");
  }
  if (url.size() > UINT16_MAX) throw std::runtime_error("the URL is too long");
  if (!valid || part(UF_HOST).empty() || url.find_first_of("\t\f") != std::string::npos) {
    throw std::runtime_error("the URL is malformed: check its host and port, and encode spaces");
  }
  if (!part(UF_USERINFO).empty()) throw std::runtime_error("a user in the URL is not supported");

  const std::string name = part(UF_HOST), port = part(UF_PORT), query = part(UF_QUERY);
  const std::string host = name.find(':') == std::string::npos ? name : '[' + name + ']';
  const std::string path = part(UF_PATH).empty() ? "/" : part(UF_PATH);
  const bool secure = scheme == "https";
  return {.secure = secure,
          .host = host,
          .authority = port.empty() ? host : host + ':' + port,
          .port = !port.empty() ? port
                  : secure      ? "443"
                                : "80",
          .target = percent_encoded(query.empty() ? path : path + '?' + query)};
}

struct response {
  std::string body;
  unsigned status = 0;
  bool complete = false;
};

constexpr http_parser_settings parser_hooks = [] {
  http_parser_settings hooks{};
  hooks.on_headers_complete = [](http_parser* parser) {
    // An interim response comes before the real one.
    const bool interim = parser->status_code / 100 == 1 && parser->status_code != 101;
    if (!interim) static_cast<response*>(parser->data)->status = parser->status_code;
    return 0;
  };
  hooks.on_body = [](http_parser* parser, const char* bytes, std::size_t size) {
    static_cast<response*>(parser->data)->body.append(bytes, size);
    return 0;
  };
  hooks.on_message_complete = [](http_parser* parser) {
    auto& reply = *static_cast<response*>(parser->data);
    reply.complete = reply.status != 0;
    http_parser_pause(parser, reply.complete);
    return 0;
  };
  return hooks;
}();

task<> copy_body(buffered_reader& reader, byte_stream& output) {
  response reply;
  http_parser parser{};
  http_parser_init(&parser, HTTP_RESPONSE);
  parser.data = &reply;
  while (!reply.complete) {
    const result<void> filled = co_await with_timeout(patience, reader.fill());
    const bool ended = filled.error() == errc::end_of_stream;
    if (!ended && filled.error() != errc::truncated) filled.value("reading the response");

    // No bytes tell the parser of the end, which completes a body that has no stated length.
    const std::string_view bytes = reader.buffered();
    if (filled || ended) http_parser_execute(&parser, &parser_hooks, bytes.data(), bytes.size());
    reader.consume(bytes.size());
    if (reply.status != 0 && reply.status / 100 != 2) {
      throw std::runtime_error("the server answered " + std::to_string(reply.status) + ' ' +
                               http_status_str(static_cast<http_status>(reply.status)));
    }
    (co_await output.write_all(reply.body)).value("standard output");
    reply.body.clear();
    if (reply.complete) break;
    if (!filled) throw std::runtime_error("the response was cut short");
    if (const auto error = HTTP_PARSER_ERRNO(&parser)) {
      throw std::runtime_error(std::string("the response is not valid HTTP: ") +
                               http_errno_description(error));
    }
  }
}

task<> fetch(const location& url, const tls::client_options& trust) {
  std::optional<tls::client_context> context;
  if (url.secure) context.emplace(trust);
  const std::string where = url.host + ':' + url.port;
  streams::any_stream peer = (co_await with_timeout(patience, connect(where))).value(where);
  if (context) peer = (co_await tls::connect(std::move(peer), *context, url.host)).value(where);

  const std::string request = "GET " + url.target + " HTTP/1.1\r\nHost: " + url.authority +
                              "\r\nAccept: */*\r\nConnection: close\r\n\r\n";
  (co_await with_timeout(patience, peer.write_all(request))).value("sending the request");
  buffered_reader reader(peer);
  byte_stream output = standard_output().value("standard output");
  co_await copy_body(reader, output);
  if (url.secure) (void)co_await with_timeout(1s, peer.finish_writing());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("usage: fetch URL [CA_FILE]");
  if (argc == 3 && *argv[2] == '\0') throw std::invalid_argument("CA_FILE is empty");
  const location url = parse_url(argv[1]);
  const tls::client_options trust{.ca_file = argc == 3 ? argv[2] : ""};
  run(fetch(url, trust));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "fetch: %s\n", failure.what());
  return 1;
}
