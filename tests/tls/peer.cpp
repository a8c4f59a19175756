// evloom's end of the tests against other programs.
//
//   peer server CLIENT_CA_FILE|- NAME...    answers one HTTP request on each connection
//   peer client ADDRESS HOST [NAME]         twice: sends its input, and prints what comes back
//
// A NAME is that of NAME.pem and NAME.key. Both describe each session in a line.
#include <csignal>
#include <cstdio>
#include <evloom/evloom.hpp>
#include <evloom/tls.hpp>

using namespace evloom;

namespace {

tls::identity identity_of(const std::string& name) { return {name + ".pem", name + ".key"}; }

std::string describe(const tls::stream& peer) {
  return peer.version() + " name=" + peer.server_name() + " protocol=" + peer.protocol() +
         " subject=" + peer.peer_subject() + " resumed=" + (peer.resumed() ? "yes\n" : "no\n");
}

// The response is the description, and then the request's body.
task<result<void>> answer(tls::stream& peer) {
  buffered_reader reader(peer, 1 << 24);
  std::size_t length = 0;
  for (;;) {
    const result<std::string_view> line = co_await reader.read_line();
    if (!line) co_return line.error();
    if (line->empty()) break;
    if (line->starts_with("Content-Length:")) length = std::stoul(std::string(line->substr(15)));
  }
  const result<std::string_view> body = co_await reader.read_exactly(length);
  if (!body) co_return body.error();
  const std::string response = "HTTP/1.0 200 OK\r\n\r\n" + describe(peer) + std::string(*body);
  const result<void> sent = co_await peer.write_all(response);
  if (!sent) co_return sent;
  co_return co_await peer.finish_writing();
}

task<> serve_one(connection client, const tls::server_context& context) {
  result<tls::stream> peer = co_await tls::accept(std::move(client), context);
  result<void> outcome = peer.error();
  if (peer) outcome = co_await answer(*peer);
  std::fprintf(stderr, "%s\n", outcome ? "served" : outcome.error().message().c_str());
}

task<> serve(scope& clients, const tls::server_context& context) {
  listener door = (co_await listen("127.0.0.1:0")).value();
  const signal_watcher on_sigterm(loop::current(), SIGTERM, [&] { clients.cancel(); });
  std::fprintf(stderr, "%s\n", door.local_address().value().to_string().c_str());
  for (;;) clients.spawn(serve_one, (co_await door.accept()).value(), std::cref(context));
}

task<> call(const char* where, const char* host, const tls::client_context& context) {
  byte_stream input = standard_input().value();
  byte_stream output = standard_output().value();
  buffered_reader request_reader(input, 1 << 24);
  const std::string_view request = (co_await request_reader.read_to_end()).value();
  for (int time = 0; time < 2; ++time) {
    connection lower = (co_await connect(where)).value();
    tls::stream peer = (co_await tls::connect(std::move(lower), context, host)).value();
    std::fputs(describe(peer).c_str(), stderr);
    buffered_reader reader(peer);
    const auto [sent, copied] = co_await all_of(peer.write_all(request), copy(reader, output));
    copied.value();
    sent.value();
    (void)co_await peer.finish_writing();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::vector<std::string> protocols{"first", "http/1.1"};
  if (arguments.at(0) == "server") {
    tls::server_options options{.protocols = protocols};
    if (arguments.at(1) != "-") options.client_ca_file = arguments[1];
    for (int index = 3; index < argc; ++index)
      options.identities.push_back(identity_of(argv[index]));
    const tls::server_context context(options);
    run(with_scope(serve, std::cref(context)));
  } else {
    tls::client_options options{.ca_file = "ca.pem", .protocols = protocols};
    if (arguments.size() > 3) options.identity = identity_of(arguments[3]);
    const tls::client_context context(options);
    run(call(arguments.at(1).c_str(), arguments.at(2).c_str(), context));
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
