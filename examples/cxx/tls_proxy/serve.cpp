#include "tls_proxy/serve.hpp"

#include <csignal>

namespace example {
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

}  // namespace

task<> serve_tls_proxy(const char* where, upstream_server target, tls::identity files) {
  const tls::server_context context({.identities = {files}});
  (co_await resolve(target.where)).value(target.where);
  listener door = (co_await listen(where)).value(where);
  serving::server server(std::move(door), {.idle_limit = duration(60), .drain_signals = {SIGTERM}});
  event hung_up;
  const signal_watcher on_sighup(loop::current(), SIGHUP, [&] { hung_up.set(); });
  announce(server);
  co_await any_of(server.run(forward, context, target), reload_on_sighup(context, hung_up));
}

}  // namespace example
