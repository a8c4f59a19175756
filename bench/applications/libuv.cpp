// Echo, proxy and TLS proxy on libuv: one read buffer for all connections, uv_try_write first, and
// a copy only of what the kernel did not take. All the TLS records of one read leave in one write.

#include <openssl/ssl.h>
#include <uv.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <string>
#include <string_view>

#include "arguments.hpp"

namespace {

struct service {
  uv_tcp_t door{};
  bool proxies = false;
  sockaddr_in upstream{};
  SSL_CTX* tls = nullptr;
};

struct session;

struct side {
  uv_stream_t* stream() { return reinterpret_cast<uv_stream_t*>(&socket); }
  uv_handle_t* handle() { return reinterpret_cast<uv_handle_t*>(&socket); }

  uv_tcp_t socket{};
  uv_shutdown_t ending{};
  session* owner = nullptr;
  // Where what is read here goes.
  side* other = nullptr;
  bool ended = false;
};

struct session {
  side client, upstream;
  uv_connect_t connecting{};
  SSL* tls = nullptr;
  int open_handles = 0, open_directions = 0;
};

struct queued_write {
  uv_write_t request;
  std::string bytes;
};

std::array<char, bench::server_buffer_bytes> input, decrypted;
std::array<char, 2 * bench::server_buffer_bytes> records;

side& side_of(uv_stream_t* stream) { return *static_cast<side*>(stream->data); }

void on_closed(uv_handle_t* handle) {
  session* const pair = static_cast<side*>(handle->data)->owner;
  if (--pair->open_handles != 0) return;
  SSL_free(pair->tls);
  delete pair;
}

void close(session& pair) {
  if (uv_is_closing(pair.client.handle())) return;
  uv_close(pair.client.handle(), on_closed);
  if (pair.upstream.owner != nullptr) uv_close(pair.upstream.handle(), on_closed);
}

void start_reading(side& from);

void on_written(uv_write_t* request, int status) {
  side& to = side_of(request->handle);
  delete static_cast<queued_write*>(request->data);
  if (status != 0) return close(*to.owner);
  if (uv_stream_get_write_queue_size(to.stream()) == 0) start_reading(*to.other);
}

void send(side& to, std::string_view bytes) {
  if (bytes.empty() || uv_is_closing(to.handle())) return;
  uv_buf_t buffer = uv_buf_init(const_cast<char*>(bytes.data()), bytes.size());
  const int sent = uv_try_write(to.stream(), &buffer, 1);
  if (sent < 0 && sent != UV_EAGAIN) return close(*to.owner);
  bytes.remove_prefix(std::max(sent, 0));
  if (bytes.empty()) return;
  auto* rest = new queued_write{{}, std::string(bytes)};
  rest->request.data = rest;
  buffer = uv_buf_init(rest->bytes.data(), rest->bytes.size());
  uv_read_stop(to.other->stream());
  if (uv_write(&rest->request, to.stream(), &buffer, 1, on_written) == 0) return;
  delete rest;
  close(*to.owner);
}

// Reading them out is quicker than BIO_reset, which wipes the BIO's whole buffer.
void send_records(session& pair) {
  const auto take = [&] {
    return BIO_read(SSL_get_wbio(pair.tls), records.data(), records.size());
  };
  for (int count = take(); count > 0; count = take()) {
    send(pair.client, {records.data(), static_cast<std::size_t>(count)});
  }
}

void decrypt(session& pair, std::string_view bytes) {
  BIO_write(SSL_get_rbio(pair.tls), bytes.data(), static_cast<int>(bytes.size()));
  do {
    const int count = SSL_read(pair.tls, decrypted.data(), decrypted.size());
    if (count > 0) {
      send(pair.upstream, {decrypted.data(), static_cast<std::size_t>(count)});
    } else if (const int error = SSL_get_error(pair.tls, count); error == SSL_ERROR_SSL) {
      return close(pair);
    } else {
      break;
    }
  } while (BIO_pending(SSL_get_rbio(pair.tls)) != 0);
  send_records(pair);
}

void encrypt(session& pair, std::string_view bytes) {
  if (SSL_write(pair.tls, bytes.data(), static_cast<int>(bytes.size())) <= 0) return close(pair);
  send_records(pair);
}

void on_shut_down(uv_shutdown_t* request, int status) {
  session& pair = *side_of(request->handle).owner;
  if (status != 0 || --pair.open_directions == 0) close(pair);
}

void on_read(uv_stream_t* stream, ssize_t count, const uv_buf_t* buffer) {
  side& from = side_of(stream);
  session& pair = *from.owner;
  if (count < 0) {
    from.ended = true;
    side& to = *from.other;
    if (count != UV_EOF || uv_shutdown(&to.ending, to.stream(), on_shut_down) != 0) close(pair);
  } else if (count > 0) {
    const std::string_view bytes(buffer->base, count);
    if (pair.tls == nullptr) return send(*from.other, bytes);
    &from == &pair.client ? decrypt(pair, bytes) : encrypt(pair, bytes);
  }
}

void start_reading(side& from) {
  const auto lend = [](uv_handle_t*, std::size_t, uv_buf_t* buffer) {
    *buffer = uv_buf_init(input.data(), input.size());
  };
  if (!from.ended) uv_read_start(from.stream(), lend, on_read);
}

void on_connected(uv_connect_t* request, int status) {
  session& pair = *side_of(request->handle).owner;
  if (status != 0) return close(pair);
  start_reading(pair.client);
  start_reading(pair.upstream);
}

void open(session& pair, side& one, side& other) {
  uv_tcp_init(uv_default_loop(), &one.socket);
  uv_tcp_nodelay(&one.socket, 1);
  one.socket.data = &one;
  one.owner = &pair;
  one.other = &other;
  pair.open_directions = ++pair.open_handles;
}

void on_client(uv_stream_t* door, int status) {
  if (status != 0) return;
  const service& server = *static_cast<service*>(door->data);
  session& pair = *new session;
  open(pair, pair.client, server.proxies ? pair.upstream : pair.client);
  if (uv_accept(door, pair.client.stream()) != 0) return close(pair);
  if (!server.proxies) return start_reading(pair.client);
  if (server.tls != nullptr) {
    pair.tls = SSL_new(server.tls);
    if (pair.tls == nullptr) return close(pair);
    SSL_set_bio(pair.tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(pair.tls);
  }
  open(pair, pair.upstream, pair.client);
  const auto* where = reinterpret_cast<const sockaddr*>(&server.upstream);
  if (uv_tcp_connect(&pair.connecting, &pair.upstream.socket, where, on_connected)) close(pair);
}

void check(int status) {
  if (status != 0) throw std::runtime_error(uv_strerror(status));
}

}  // namespace

int main(int count, char** words) try {
  const bench::server_arguments given(count, words);
  std::signal(SIGPIPE, SIG_IGN);
  service server{.proxies = given.upstream != 0};
  if (given.certificate != nullptr) {
    server.tls = SSL_CTX_new(TLS_server_method());
    if (server.tls == nullptr ||
        SSL_CTX_use_certificate_chain_file(server.tls, given.certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(server.tls, given.key, SSL_FILETYPE_PEM) != 1) {
      throw std::runtime_error("cannot load the certificate or its key");
    }
  }
  sockaddr_in address{};
  check(uv_ip4_addr("127.0.0.1", given.port, &address));
  check(uv_ip4_addr("127.0.0.1", given.upstream, &server.upstream));
  check(uv_tcp_init(uv_default_loop(), &server.door));
  server.door.data = &server;
  check(uv_tcp_bind(&server.door, reinterpret_cast<sockaddr*>(&address), 0));
  check(uv_listen(reinterpret_cast<uv_stream_t*>(&server.door), SOMAXCONN, on_client));
  return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
