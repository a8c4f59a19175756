// Ends TLS, and passes the plain text on to another server. SIGHUP reloads the certificate.
#include <csignal>
#include <evloom/tls.hpp>

#include "common.hpp"

using namespace example;

namespace {

task<> forward(serving::client& client, const tls::server_context& context,
               const upstream_server& target) {
  client.peer().read_ahead();
  result<tls::stream> secure = co_await tls::accept(std::ref(client.peer()), context);
  if (!secure) co_return;
  connection upstream = co_await target.connect();
  if (!upstream.is_open()) co_return client.peer().reset();
  upstream.read_ahead();
  (void)co_await client.relay(*secure, upstream);
}

void reload(const tls::server_context& context) {
  std::string faulty_file;
  const result<void> reloaded = context.reload(&faulty_file);
  if (reloaded) {
    std::fputs("reloaded the certificate\n", stderr);
  } else {
    std::fprintf(stderr, "%s: %s; keeping the old certificate\n", faulty_file.c_str(),
                 reloaded.error().message().c_str());
  }
}

task<> reload_on_sighup(const tls::server_context& context, event& wanted) {
  for (;;) {
    co_await wanted.wait();
    wanted.reset();
    co_await in_thread(reload, std::cref(context));
  }
}

task<> serve(const char* where, const upstream_server& target, const tls::server_context& context) {
  (co_await resolve(target.where)).value(target.where);
  listener door = (co_await listen(where)).value(where);
  serving::server server(std::move(door), {.idle_limit = duration(60), .drain_signals = {SIGTERM}});
  event hung_up;
  const signal_watcher on_sighup(loop::current(), SIGHUP, [&] { hung_up.set(); });
  announce(server);
  co_await any_of(server.run(forward, context, target), reload_on_sighup(context, hung_up));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument("usage: tls_proxy LISTEN UPSTREAM CERT KEY");
  const tls::server_context context({.identities = {{argv[3], argv[4]}}});
  const upstream_server target{argv[2]};
  // The reader of the log may leave.
  std::signal(SIGPIPE, SIG_IGN);
  run(serve(argv[1], target, context));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "tls_proxy: %s\n", failure.what());
  return 1;
}
