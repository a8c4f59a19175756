#pragma once

#include <cstdlib>
#include <evloom/streams.hpp>
#include <evloom/tls.hpp>

#include "streams/helpers.hpp"

namespace evloom {

// Of what certificates.py has made.
inline std::string path_of(const std::string& name) { return EVLOOM_CERTIFICATES "/" + name; }

inline tls::identity identity_of(const std::string& name) {
  return {path_of(name + ".pem"), path_of(name + ".key")};
}

inline tls::server_context server_as(const std::string& name = "server") {
  return tls::server_context({.identities = {identity_of(name)}});
}

inline tls::client_context trusting_client() {
  return tls::client_context({.ca_file = path_of("ca.pem")});
}

// The suite runs a second time with OpenSSL held to TLS 1.2.
inline bool on_tls_1_2() { return std::getenv("EVLOOM_TEST_TLS_1_2") != nullptr; }

struct tls_ends {
  result<tls::stream> client = errc::closed;
  result<tls::stream> server = errc::closed;
};

inline task<tls_ends> shake_hands(streams::any_stream client, streams::any_stream server,
                                  tls::client_context caller, tls::server_context called,
                                  std::string name = "localhost") {
  auto ended = co_await all_of(tls::connect(std::move(client), caller, name),
                               tls::accept(std::move(server), called));
  tls_ends ends;
  ends.client = std::move(std::get<0>(ended));
  ends.server = std::move(std::get<1>(ended));
  co_return ends;
}

inline task<tls_ends> shake_hands(memory_link& link, tls::client_context caller = trusting_client(),
                                  tls::server_context called = server_as(),
                                  std::string name = "localhost") {
  return shake_hands(std::ref(link.client), std::ref(link.server), std::move(caller),
                     std::move(called), std::move(name));
}

// Appends to `into`, and gives the error that ended it.
inline task<std::error_code> read_rest(tls::stream& source, std::string& into) {
  for (std::array<char, 4096> piece{};;) {
    const result<std::size_t> count = co_await source.read_some(piece);
    if (!count) co_return count.error();
    into.append(piece.data(), *count);
  }
}

inline task<> send_and_finish(tls::stream& sink, std::string text) {
  EXPECT_TRUE(co_await sink.write_all(text));
  EXPECT_TRUE(co_await sink.finish_writing());
}

// Both ways at once, to the end.
inline task<> expect_talk(tls_ends& ends, std::size_t size = 100) {
  EXPECT_TRUE(ends.client) << ends.client.error().message();
  EXPECT_TRUE(ends.server) << ends.server.error().message();
  const std::string text = pattern(size);
  std::string at_client;
  std::string at_server;
  const auto ended =
      co_await all_of(read_rest(*ends.client, at_client), read_rest(*ends.server, at_server),
                      send_and_finish(*ends.client, text), send_and_finish(*ends.server, text));
  EXPECT_EQ(std::get<0>(ended), errc::end_of_stream);
  EXPECT_EQ(std::get<1>(ended), errc::end_of_stream);
  EXPECT_TRUE(at_client == text && at_server == text);
}

}  // namespace evloom
