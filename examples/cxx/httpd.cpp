// Serves the files under a folder over HTTP/1.1, with one loop on each core.
#include <fcntl.h>
#include <http_parser.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <evloom/evloom.hpp>

using namespace evloom;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t longest_request = 8192;
constexpr auto grace = 5s;

struct site {
  int folder = -1;
  // For a whole request to arrive, and for the client to take each piece of a response.
  duration patience = 10s;
  std::vector<listener> doors;
  shared_event closing;
};

struct request {
  http_status refusal = HTTP_STATUS_OK;
  std::string target;
  bool has_headers = false;
  bool complete = false;
  bool wants_body = true;
  bool keep_alive = false;
};

constexpr http_parser_settings parser_hooks = [] {
  http_parser_settings hooks{};
  hooks.on_url = [](http_parser* parser, const char* text, std::size_t size) {
    static_cast<request*>(parser->data)->target.append(text, size);
    return 0;
  };
  hooks.on_headers_complete = [](http_parser* parser) {
    static_cast<request*>(parser->data)->has_headers = true;
    return 0;
  };
  hooks.on_message_complete = [](http_parser* parser) {
    auto& parsed = *static_cast<request*>(parser->data);
    parsed.complete = true;
    parsed.wants_body = parser->method != HTTP_HEAD;
    parsed.keep_alive = http_should_keep_alive(parser) != 0;
    if (parser->method != HTTP_GET && parser->method != HTTP_HEAD) {
      parsed.refusal = HTTP_STATUS_METHOD_NOT_ALLOWED;
    }
    // The next request's bytes stay in the reader.
    http_parser_pause(parser, 1);
    return 0;
  };
  return hooks;
}();

task<result<void>> read_request(buffered_reader& input, request& parsed) {
  http_parser parser;
  http_parser_init(&parser, HTTP_REQUEST);
  parser.data = &parsed;
  for (std::size_t room = longest_request;;) {
    const std::string_view text = input.buffered().substr(0, room);
    const std::size_t used = http_parser_execute(&parser, &parser_hooks, text.data(), text.size());
    input.consume(used);
    room -= used;
    if (parsed.complete) break;
    if (room == 0) {
      parsed.refusal = parsed.has_headers ? HTTP_STATUS_PAYLOAD_TOO_LARGE
                                          : HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
      break;
    }
    if (parser.http_errno != HPE_OK) {
      parsed.refusal = HTTP_STATUS_BAD_REQUEST;
      break;
    }
    const result<void> filled = co_await input.fill();
    if (!filled) co_return filled;
  }
  co_return result<void>();
}

// The target's path, still encoded and without its leading slashes.
std::optional<std::string_view> path_of(std::string_view target) {
  http_parser_url url{};
  if (http_parser_parse_url(target.data(), target.size(), 0, &url) != 0) return std::nullopt;
  std::string_view path = target.substr(url.field_data[UF_PATH].off, url.field_data[UF_PATH].len);
  path.remove_prefix(std::min(path.find_first_not_of("/\\"), path.size()));
  return path;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      const char* const end = std::from_chars(digits.begin(), digits.end(), byte, 16).ptr;
      if (end - digits.begin() != 2 || byte == 0) return std::nullopt;
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::string_view media_type(const std::string& path) {
  static constexpr std::array<std::pair<const char*, std::string_view>, 8> known{{
      {".html", "text/html; charset=utf-8"},
      {".txt", "text/plain; charset=utf-8"},
      {".css", "text/css"},
      {".js", "text/javascript"},
      {".json", "application/json"},
      {".svg", "image/svg+xml"},
      {".png", "image/png"},
      {".jpg", "image/jpeg"},
  }};
  const std::size_t dot = std::min(path.rfind('.'), path.size());
  for (const auto& [ending, type] : known) {
    if (strcasecmp(path.c_str() + dot, ending) == 0) return type;
  }
  return "application/octet-stream";
}

// The kernel refuses any path that leaves the folder, whether by ".." or by a link.
result<file> open_beneath(int folder, const std::string& path, std::uint64_t also) {
  open_how how{};
  how.flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
  how.resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS | also;
  const auto number =
      static_cast<int>(syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how));
  if (number < 0) return std::error_code(errno, std::system_category());
  result<file> opened = file::adopt(number);
  if (!opened) return opened;
  struct stat status {};
  if (fstat(number, &status) == 0 && S_ISREG(status.st_mode)) return opened;
  return S_ISDIR(status.st_mode) ? std::errc::is_a_directory : std::errc::permission_denied;
}

// The kernel gives up on a ".." if anything on the machine is renamed meanwhile.
result<file> open_from_disk(int folder, const std::string& path) {
  for (int tries_left = 100;; --tries_left) {
    result<file> opened = open_beneath(folder, path, 0);
    if (opened.error() != std::errc::resource_unavailable_try_again || tries_left == 0)
      return opened;
  }
}

http_status status_for(std::error_code error) {
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory ||
      error == std::errc::filename_too_long) {
    return HTTP_STATUS_NOT_FOUND;
  }
  if (error == std::errc::permission_denied || error == std::errc::cross_device_link ||
      error == std::errc::too_many_symbolic_link_levels || error == std::errc::is_a_directory ||
      error == std::errc::no_such_device_or_address) {
    return HTTP_STATUS_FORBIDDEN;
  }
  return HTTP_STATUS_INTERNAL_SERVER_ERROR;
}

std::string head_for(const request& asked, http_status status, std::uint64_t length) {
  return "HTTP/1.1 " + std::to_string(status) + ' ' + http_status_str(status) +
         "\r\nContent-Length: " + std::to_string(length) +
         (asked.keep_alive ? "\r\nConnection: keep-alive\r\n" : "\r\nConnection: close\r\n");
}

task<result<void>> send_status(connection& peer, const site& config, const request& asked,
                               http_status status, std::string fields = {}) {
  if (status == HTTP_STATUS_METHOD_NOT_ALLOWED) fields += "Allow: GET, HEAD\r\n";
  const std::string head = head_for(asked, status, 0) + fields + "\r\n";
  co_return co_await with_timeout(config.patience, peer.write_all(head));
}

task<result<void>> send_file(connection& peer, const site& config, const request& asked,
                             file& source, std::string_view type) {
  const result<std::uint64_t> size = source.size();
  if (!size) co_return size.error();
  std::string head = head_for(asked, HTTP_STATUS_OK, *size);
  head.append("Content-Type: ").append(type).append("\r\n\r\n");
  std::array<std::byte, 32768> piece;
  for (std::uint64_t left = asked.wants_body ? *size : 0; left != 0 || !head.empty();) {
    const std::size_t wanted = std::min<std::uint64_t>(left, piece.size());
    const result<std::size_t> count = co_await source.read_some({piece.data(), wanted});
    if (!count) co_return count.error();
    const std::array<const_buffer, 2> parts{head, {piece.data(), *count}};
    const result<void> sent = co_await with_timeout(config.patience, peer.write_all(parts));
    if (!sent) co_return sent;
    head.clear();
    left -= *count;
  }
  co_return result<void>();
}

task<result<void>> respond(connection& peer, const site& config, const request& asked) {
  if (asked.refusal != HTTP_STATUS_OK) {
    co_return co_await send_status(peer, config, asked, asked.refusal);
  }
  const std::optional<std::string_view> encoded = path_of(asked.target);
  std::optional<std::string> path = encoded ? percent_decode(*encoded) : std::nullopt;
  if (!path) co_return co_await send_status(peer, config, asked, HTTP_STATUS_BAD_REQUEST);
  const bool wants_index = path->empty() || path->ends_with('/');
  if (wants_index) *path += "index.html";
  // A path that the kernel has cached opens without touching the disk.
  result<file> source = open_beneath(config.folder, *path, RESOLVE_CACHED);
  if (!source) source = co_await in_thread(open_from_disk, config.folder, std::cref(*path));
  if (source) co_return co_await send_file(peer, config, asked, *source, media_type(*path));
  if (source.error() != std::errc::is_a_directory || wants_index) {
    co_return co_await send_status(peer, config, asked, status_for(source.error()));
  }
  const std::string query =
      asked.target.substr(std::min(asked.target.find('?'), asked.target.size()));
  const std::string location = "Location: /" + std::string(*encoded) + '/' + query + "\r\n";
  co_return co_await send_status(peer, config, asked, HTTP_STATUS_MOVED_PERMANENTLY, location);
}

task<> discard_input(buffered_reader& input) {
  do {
    input.consume(input.buffered().size());
  } while (co_await input.fill());
}

// Some clients send a blank line after a request.
task<> wait_for_request(buffered_reader& input) {
  do {
    input.consume(input.buffered().find_first_not_of("\r\n"));
    if (!input.buffered().empty()) co_return;
  } while (co_await input.fill());
}

// Otherwise the kernel queues megabytes and takes no more until a third of them have gone, so that
// a slow reader seems to have stopped.
void limit_unsent_bytes(const connection& peer) {
  const int most = 128 << 10;
  setsockopt(peer.native(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most, sizeof most);
}

task<> serve_client(connection peer, const site& config, event& draining) {
  limit_unsent_bytes(peer);
  buffered_reader input(peer);
  // A drain waits for this one, since clients retry only on a connection that they have used
  // before.
  co_await any_of(wait_for_request(input), sleep_for(config.patience));
  while (!input.buffered().empty()) {
    request asked;
    const result<void> read = co_await with_timeout(config.patience, read_request(input, asked));
    if (read.error() == std::errc::timed_out) {
      asked.refusal = HTTP_STATUS_REQUEST_TIMEOUT;
    } else if (!read) {
      co_return;
    }
    if (draining.is_set()) asked.keep_alive = false;
    if (!co_await respond(peer, config, asked)) co_return;
    if (!asked.keep_alive) break;
    co_await any_of(wait_for_request(input), draining.wait(), sleep_for(config.patience));
  }
  // Closing with unread input would reset the connection, and could wipe out the response.
  if (peer.shutdown_write()) (void)co_await with_timeout(1s, discard_input(input));
}

task<> accept_clients(listener door, scope& clients, const site& config, event& draining) {
  for (;;) {
    clients.spawn(serve_client, (co_await door.accept()).value(), std::cref(config),
                  std::ref(draining));
  }
}

task<> serve_on_core(std::size_t index, site& config) {
  event draining;
  co_await with_scope([&](scope& clients) -> task<> {
    co_await any_of(config.closing.wait(),
                    accept_clients(std::move(config.doors[index]), clients, config, draining));
    draining.set();
    co_await any_of(clients.join(), sleep_for(grace));
    clients.cancel();
  });
}

task<> serve(site& config, const char* where) {
  listener door = (co_await listen(where)).value(where);
  const std::string bound = door.local_address().value().to_string();
  config.doors = std::move(door).split(core_count()).value(where);
  const signal_watcher on_sigterm(loop::current(), SIGTERM, [&] { config.closing.set(); });
  const signal_watcher on_sigint(loop::current(), SIGINT, [&] { config.closing.set(); });
  std::fprintf(stderr, "listening on %s\n", bound.c_str());
  co_await on_threads(config.doors.size(), serve_on_core, std::ref(config));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 4) {
    throw std::invalid_argument("usage: httpd ADDRESS FOLDER [TIMEOUT_SECONDS]");
  }
  site config;
  config.folder = open(argv[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (config.folder < 0) throw std::system_error(errno, std::system_category(), argv[2]);
  // Otherwise a kernel or a sandbox without openat2 would fail every request.
  const std::error_code refusal = open_beneath(config.folder, ".", 0).error();
  if (refusal != std::errc::is_a_directory) throw std::system_error(refusal, "openat2");
  if (argc == 4) {
    char* end = nullptr;
    config.patience = duration(std::strtod(argv[3], &end));
    if (*end != '\0' || !(config.patience.count() > 0)) {
      throw std::invalid_argument(std::string(argv[3]) + ": not a positive number of seconds");
    }
  }
  run(serve(config, argv[1]));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "httpd: %s\n", failure.what());
  return 1;
}
