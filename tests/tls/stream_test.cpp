// An established session: the laws, its use of the stream below, and each direction needing the
// other.
#include <openssl/ssl.h>

#include "tls/helpers.hpp"

namespace evloom {
namespace {

static_assert(stream<tls::stream>);

TEST(sockets, keep_the_laws_both_ways) {
  run_real([]() -> task<> {
    auto lower = make_connection_pair().value();
    tls_ends ends = co_await shake_hands(std::move(lower.first), std::move(lower.second),
                                         trusting_client(), server_as());
    co_await all_of(expect_lawful(std::ref(*ends.client), std::ref(*ends.server)),
                    expect_lawful(std::ref(*ends.server), std::ref(*ends.client)));
  });
}

TEST(sockets, keep_the_laws_with_tls_inside_tls) {
  run_real([]() -> task<> {
    auto lower = co_await tcp_pair();
    tls_ends outer = co_await shake_hands(std::ref(lower.first), std::ref(lower.second),
                                          trusting_client(), server_as());
    tls_ends inner = co_await shake_hands(std::move(*outer.client), std::move(*outer.server),
                                          trusting_client(), server_as());
    buffered_reader reader(*inner.client);
    co_await expect_lawful(std::ref(*inner.server), std::ref(reader));
  });
}

TEST(sockets, give_what_came_before_a_close_and_then_truncated) {
  run_real([]() -> task<> {
    auto lower = make_connection_pair().value();
    tls_ends ends = co_await shake_hands(std::move(lower.first), std::move(lower.second),
                                         trusting_client(), server_as());
    EXPECT_TRUE(co_await ends.client->write_all("last words"));
    *ends.client = tls::stream();
    EXPECT_EQ((co_await ends.client->write_all("x")).error(), errc::closed);
    // A failed write takes nothing from the reader.
    for (int time = 0; time < 2; ++time) {
      EXPECT_EQ((co_await ends.server->write_all("x")).error(), std::errc::broken_pipe);
    }
    std::string got;
    EXPECT_EQ(co_await read_rest(*ends.server, got), errc::truncated);
    EXPECT_EQ(co_await read_rest(*ends.server, got), errc::truncated);
    EXPECT_EQ(got, "last words");
  });
}

TEST(session, writes_once_for_each_flight_and_for_several_full_records) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.down.capacity = 1 << 20;
    tls_ends ends = co_await shake_hands(link);
    EXPECT_EQ(link.up.writes, 2U);
    EXPECT_EQ(link.down.writes, on_tls_1_2() ? 2U : 1U);
    link.down.writes = 0;
    EXPECT_TRUE(co_await ends.server->write_all("with the ticket"));
    link.down.total = 0;
    const std::string text = pattern(65536);
    EXPECT_TRUE(co_await ends.server->write_all(text));
    EXPECT_EQ(link.down.writes, 2U);
    EXPECT_EQ(link.down.total, text.size() + 4 * (on_tls_1_2() ? 29 : 22));
  });
}

TEST(session, goes_on_after_one_side_has_finished) {
  run_virtual([]() -> task<> {
    memory_link link;
    tls_ends ends = co_await shake_hands(link);
    std::string got;
    co_await send_and_finish(*ends.client, "question ");
    EXPECT_TRUE(co_await ends.client->finish_writing());
    EXPECT_EQ((co_await ends.client->write_all("x")).error(), errc::closed);
    EXPECT_EQ(co_await read_rest(*ends.server, got), errc::end_of_stream);
    co_await send_and_finish(*ends.server, "answer");
    EXPECT_EQ(co_await read_rest(*ends.client, got), errc::end_of_stream);
    EXPECT_EQ(got, "question answer");
  });
}

TEST(session, lets_writers_take_turns) {
  run_virtual([]() -> task<> {
    memory_link link;
    tls_ends ends = co_await shake_hands(link);
    const std::string first(300'000, 'a');
    const std::string second(300'000, 'b');
    std::string got;
    co_await all_of(ends.client->write_all(first), send_and_finish(*ends.client, second),
                    read_rest(*ends.server, got));
    EXPECT_TRUE(got == first + second);
  });
}

task<> ask_and_give_up_waiting(tls::stream& sink) {
  EXPECT_EQ((co_await with_timeout(1s, sink.write_some("question"))).value(), 8U);
}

task<> answer_late(tls::stream& peer) {
  co_await sleep_for(2s);
  buffered_reader reader(peer);
  EXPECT_EQ((co_await reader.read_exactly(8)).value(), "question");
  co_await send_and_finish(peer, "answer");
}

TEST(session, has_a_waiting_reader_send_what_a_cancelled_write_left) {
  run_virtual([]() -> task<> {
    memory_link link;
    tls_ends ends = co_await shake_hands(link);
    link.up.capacity = 3;
    std::string got;
    co_await all_of(read_rest(*ends.client, got), ask_and_give_up_waiting(*ends.client),
                    answer_late(*ends.server));
    EXPECT_EQ(got, "answer");
  });
}

TEST(session, reads_although_both_sides_have_unsent_records) {
  run_virtual([]() -> task<> {
    memory_link link;
    tls_ends ends = co_await shake_hands(link);
    link.up.capacity = link.down.capacity = 3;
    std::size_t written = 0;
    EXPECT_FALSE(co_await with_timeout(1s, ends.client->write_all("ping", written)));
    EXPECT_EQ(written, 4U);
    EXPECT_FALSE(co_await with_timeout(1s, ends.server->write_all("pong")));
    std::string at_client;
    std::string at_server;
    co_await any_of(read_rest(*ends.client, at_client), read_rest(*ends.server, at_server),
                    sleep_for(1s));
    EXPECT_EQ(at_server + at_client, "pingpong");
  });
}

// OpenSSL itself, for what evloom's own server never does. The test carries its bytes.
class bare_server {
 public:
  explicit bare_server(memory_link& link) : link_(link) {
    SSL_CTX_use_certificate_chain_file(context_.get(), path_of("server.pem").c_str());
    SSL_CTX_use_PrivateKey_file(context_.get(), path_of("server.key").c_str(), SSL_FILETYPE_PEM);
    SSL_CTX_set_max_send_fragment(context_.get(), 512);
    SSL_CTX_set_num_tickets(context_.get(), 1);
    const auto enlarge_ticket = [](SSL* ssl, void*) {
      const std::string padding(600, 'x');
      return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), padding.data(), padding.size());
    };
    SSL_CTX_set_session_ticket_cb(context_.get(), enlarge_ticket, nullptr, nullptr);
    ssl_.reset(SSL_new(context_.get()));
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(ssl());
  }

  SSL* ssl() { return ssl_.get(); }

  std::string read() {
    BIO_write(SSL_get_rbio(ssl()), link_.up.bytes.data(), link_.up.bytes.size());
    link_.up.bytes.clear();
    std::array<char, 100> text{};
    return {text.data(), static_cast<std::size_t>(std::max(0, SSL_read(ssl(), &text, 100)))};
  }

  task<> deliver(std::size_t most = 65536) {
    std::string bytes(most, '\0');
    bytes.resize(std::max(0, BIO_read(SSL_get_wbio(ssl()), bytes.data(), most)));
    EXPECT_TRUE(co_await link_.server.write_all(bytes));
    co_await sleep_for(1ms);
  }

  task<> greet() {
    for (int flight = 0; flight < (on_tls_1_2() ? 2 : 1); ++flight) {
      read();
      co_await deliver();
    }
    read();
  }

 private:
  memory_link& link_;
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_{SSL_CTX_new(TLS_method()), SSL_CTX_free};
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_{nullptr, SSL_free};
};

task<tls::stream> call(memory_link& link, bare_server& server) {
  const tls::client_context caller = trusting_client();
  auto ended =
      co_await all_of(tls::connect(std::ref(link.client), caller, "localhost"), server.greet());
  co_return std::move(std::get<0>(ended)).value();
}

task<> deliver_the_rest(bare_server& server, const char* expected) {
  co_await sleep_for(1s);
  EXPECT_EQ(server.read(), "");
  co_await server.deliver();
  EXPECT_EQ(server.read(), expected);
  EXPECT_EQ(server.read(), "");
}

TEST(session, lets_a_writer_wait_for_the_rest_of_a_ticket) {
  if (on_tls_1_2()) GTEST_SKIP() << "TLS 1.2 sends no ticket after the handshake";
  for (const char* text : {"hello", ""}) {
    for (const bool reader_waits : {false, true}) {
      run_virtual([&]() -> task<> {
        memory_link link;
        bare_server server(link);
        tls::stream client = co_await call(link, server);
        co_await server.deliver(600);
        std::string got;
        EXPECT_FALSE(co_await with_timeout(1s, client.until_readable()));
        auto talk = all_of(send_and_finish(client, text), deliver_the_rest(server, text));
        if (reader_waits) {
          co_await any_of(read_rest(client, got), std::move(talk));
        } else {
          co_await std::move(talk);
        }
        EXPECT_EQ(SSL_get_shutdown(server.ssl()), SSL_RECEIVED_SHUTDOWN);
      });
    }
  }
}

TEST(session, follows_a_key_update_and_declines_renegotiation) {
  run_virtual([]() -> task<> {
    memory_link link;
    bare_server server(link);
    tls::stream client = co_await call(link, server);
    EXPECT_EQ(on_tls_1_2() ? SSL_renegotiate(server.ssl())
                           : SSL_key_update(server.ssl(), SSL_KEY_UPDATE_REQUESTED),
              1);
    EXPECT_EQ(SSL_write(server.ssl(), "after", 5), 5);
    co_await server.deliver();
    std::string got;
    co_await any_of(read_rest(client, got), sleep_for(1s));
    EXPECT_EQ(got, "after");
    if (on_tls_1_2()) {
      // The reader has sent the refusal by itself.
      EXPECT_TRUE(link.up.bytes.starts_with(SSL3_RT_ALERT));
    } else {
      EXPECT_TRUE(co_await client.write_all("reply"));
      EXPECT_EQ(server.read(), "reply");
    }
  });
}

}  // namespace
}  // namespace evloom
