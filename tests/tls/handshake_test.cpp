// Who is admitted, with which certificate, and what is said when somebody is not.
#include <filesystem>
#include <thread>

#include "tls/helpers.hpp"

// OpenSSL decodes a certificate's key identifiers at its first use, and publishes them with an
// atomic (ossl_x509v3_cache_extensions) that TSan cannot see in a library built without it.
extern "C" const char* __tsan_default_suppressions() { return "race:^ASN1_STRING_cmp$\n"; }

namespace evloom {
namespace {

// One whole session, or its failed start. Gives what each side saw.
struct sighting {
  std::error_code client_error;
  std::error_code server_error;
  std::string server_subject;
  std::string client_subject;
  std::string asked_name;
  std::string protocol;
  bool resumed = false;
};

sighting visit(const tls::client_context& caller, const tls::server_context& called,
               const std::string& name = "localhost") {
  test_loop loop;
  memory_link link;
  tls_ends ends = loop.run(shake_hands(link, caller, called, name));
  sighting seen;
  seen.client_error = ends.client.error();
  seen.server_error = ends.server.error();
  if (ends.client && !ends.server) {
    // A TLS 1.3 client has finished before the server judges its certificate.
    std::string nothing_yet;
    seen.client_error = loop.run(read_rest(*ends.client, nothing_yet));
  }
  if (!ends.client || !ends.server) return seen;
  loop.run(expect_talk(ends));
  EXPECT_EQ(ends.client->version(), on_tls_1_2() ? "TLSv1.2" : "TLSv1.3");
  EXPECT_EQ(ends.client->protocol(), ends.server->protocol());
  EXPECT_EQ(ends.client->resumed(), ends.server->resumed());
  seen.server_subject = ends.client->peer_subject();
  seen.client_subject = ends.server->peer_subject();
  seen.asked_name = ends.server->server_name();
  seen.protocol = ends.client->protocol();
  seen.resumed = ends.client->resumed();
  return seen;
}

TEST(verification, accepts_names_and_addresses_as_people_write_them) {
  for (const char* name : {"localhost", "LocalHost."}) {
    EXPECT_EQ(visit(trusting_client(), server_as(), name).asked_name, "localhost") << name;
  }
  for (const char* address : {"127.0.0.1", "::1", "[::1]", "[0:0::1%lo]"}) {
    const sighting seen = visit(trusting_client(), server_as(), address);
    EXPECT_EQ(seen.server_subject, "CN=server") << address;
    EXPECT_EQ(seen.asked_name, "");
  }
  EXPECT_EQ(visit(trusting_client(), server_as("chained")).server_subject, "CN=chained");
  const tls::client_context pinning({.ca_file = path_of("foreign.pem")});
  EXPECT_EQ(visit(pinning, server_as("foreign")).server_subject, "CN=foreign");
}

TEST(verification, says_what_is_wrong_with_a_certificate) {
  const std::tuple<const char*, const char*, tls::errc> cases[] = {
      {"expired", "localhost", tls::errc::expired},
      {"early", "localhost", tls::errc::not_yet_valid},
      {"foreign", "localhost", tls::errc::unknown_issuer},
      {"stranger", "stranger", tls::errc::unknown_issuer},
      {"server", "other.test", tls::errc::wrong_name},
      {"server", "127.0.0.2", tls::errc::wrong_name},
      {"wild", "a.b.wild.test", tls::errc::wrong_name},
  };
  for (const auto& [certificate, name, error] : cases) {
    const sighting seen = visit(trusting_client(), server_as(certificate), name);
    EXPECT_EQ(seen.client_error, error) << certificate << ": " << seen.client_error.message();
    EXPECT_EQ(seen.server_error, tls::errc::certificate_refused) << seen.server_error.message();
  }
  EXPECT_EQ(visit(tls::client_context(), server_as()).client_error, tls::errc::unknown_issuer);
  EXPECT_TRUE(
      contains(visit(trusting_client(), server_as("client"), "client").client_error.message(),
               "certificate purpose"));
}

TEST(verification, refuses_a_name_that_would_check_less) {
  for (const std::string& name : strings{"", ".", ".wild.test", "*.wild.test", "localhost:443",
                                         "127.0.0.1 x", std::string("127.0.0.1\0x", 11)}) {
    const sighting seen = visit(trusting_client(), server_as(), name);
    EXPECT_EQ(seen.client_error, errc::bad_host) << name;
    EXPECT_EQ(seen.server_error, errc::timed_out);
  }
}

TEST(contexts, name_the_file_at_fault) {
  const test::scratch_folder folder;
  std::filesystem::copy(path_of("chained.pem"), folder / "torn.pem");
  std::filesystem::resize_file(folder / "torn.pem",
                               std::filesystem::file_size(folder / "torn.pem") - 100);
  const std::string chain = path_of("server.pem");
  const std::string key = path_of("server.key");
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {folder / "none.pem", key, "none.pem: No such file"},
      {chain, folder / "none.key", "none.key: No such file"},
      {folder.path(), key, ": Is a directory"},
      {"/dev/zero", key, "/dev/zero: File too large"},
      {key, key, "server.key: no certificate"},
      {folder / "torn.pem", path_of("chained.key"), "torn.pem: no certificate"},
      {chain, "", "server.pem: no private key"},
      {chain, path_of("locked.key"), "locked.key: the private key needs a passphrase"},
      {chain, path_of("other.key"), "other.key: the private key does not match"},
      {chain, path_of("rsa.key"), "rsa.key: the private key does not match"},
      {path_of("weak.pem"), path_of("weak.key"), "weak.pem: TLS failed: ee key too small"},
  };
  for (const auto& [chain_file, key_file, message] : cases) {
    const tls::server_options options{.identities = {identity_of("other"), {chain_file, key_file}}};
    EXPECT_TRUE(contains(message_thrown_by([&] { tls::server_context{options}; }), message));
  }
  EXPECT_TRUE(contains(message_thrown_by([] { tls::server_context({}); }), "no certificate"));
  EXPECT_TRUE(contains(message_thrown_by([&] { tls::client_context({.ca_file = key}); }),
                       "server.key: no certificate"));
  EXPECT_TRUE(contains(message_thrown_by([] { tls::client_context({.protocols = {""}}); }), "255"));

  const tls::server_context combined({.identities = {{path_of("combined.pem")}}});
  EXPECT_EQ(visit(trusting_client(), combined).server_subject, "CN=server");
}

TEST(contexts, choose_a_certificate_by_name) {
  const tls::server_context called(
      {.identities = {identity_of("rsa"), identity_of("wild"), identity_of("other")}});
  const std::pair<const char*, const char*> cases[] = {{"127.0.0.1", "CN=rsa"},
                                                       {"OTHER.test", "CN=other"},
                                                       {"any.wild.test", "CN=wild"},
                                                       {"exact.wild.test", "CN=other"},
                                                       {"localhost", "CN=rsa"}};
  for (const auto& [name, subject] : cases) {
    EXPECT_EQ(visit(trusting_client(), called, name).server_subject, subject) << name;
  }
  EXPECT_EQ(visit(trusting_client(), called, "unknown.test").client_error, tls::errc::wrong_name);
}

TEST(contexts, agree_on_the_protocol_that_the_server_prefers) {
  const tls::server_context called(
      {.identities = {identity_of("server")}, .protocols = {"h2", "http/1.1"}});
  const auto offer = [&](const strings& protocols) {
    return visit(tls::client_context({.ca_file = path_of("ca.pem"), .protocols = protocols}),
                 called);
  };
  EXPECT_EQ(offer({"http/1.1", "h2"}).protocol, "h2");
  EXPECT_EQ(offer({"h", "http/1.1"}).protocol, "http/1.1");
  EXPECT_EQ(offer({}).server_subject, "CN=server");
  const sighting seen = offer({"imap"});
  EXPECT_EQ(seen.client_error, tls::errc::no_common_protocol);
  EXPECT_EQ(seen.server_error, tls::errc::no_common_protocol);
}

TEST(contexts, check_client_certificates) {
  const auto client_as = [](const char* name) {
    return tls::client_context({.ca_file = path_of("ca.pem"), .identity = identity_of(name)});
  };
  for (const bool admit_anonymous : {false, true}) {
    const tls::server_context called({.identities = {identity_of("server"), identity_of("other")},
                                      .client_ca_file = path_of("ca.pem"),
                                      .admit_anonymous = admit_anonymous});
    const tls::client_context known = client_as("client");
    EXPECT_EQ(visit(known, called, "other.test").client_subject, "CN=client");
    const sighting again = visit(known, called, "other.test");
    EXPECT_TRUE(again.resumed);
    EXPECT_EQ(again.client_subject, "CN=client");

    const sighting foreign = visit(client_as("foreign"), called);
    EXPECT_EQ(foreign.server_error, tls::errc::unknown_issuer);
    EXPECT_EQ(foreign.client_error, tls::errc::certificate_refused);
    const sighting anonymous = visit(trusting_client(), called);
    EXPECT_EQ(anonymous.server_error == tls::errc::certificate_required, !admit_anonymous);
    EXPECT_EQ(anonymous.client_subject, "");
    EXPECT_EQ(!anonymous.client_error, admit_anonymous);
  }
}

TEST(contexts, resume_a_session_only_for_its_own_name) {
  const tls::client_context caller = trusting_client();
  const tls::server_context called = server_as();
  EXPECT_FALSE(visit(caller, called).resumed);
  for (int time = 0; time < 2; ++time) {
    const sighting seen = visit(caller, called);
    EXPECT_TRUE(seen.resumed);
    EXPECT_EQ(seen.asked_name, "localhost");
    EXPECT_EQ(seen.server_subject, "CN=server");
  }
  EXPECT_EQ(visit(caller, called, "other.test").client_error, tls::errc::wrong_name);
  EXPECT_FALSE(visit(caller, server_as()).resumed);
}

TEST(contexts, reload_for_new_connections_and_leave_old_ones) {
  const test::scratch_folder folder;
  const auto install = [&](const std::string& name, const char* ending) {
    std::filesystem::copy(path_of(name + ending), folder / "live" + ending,
                          std::filesystem::copy_options::overwrite_existing);
  };
  install("server", ".pem");
  install("server", ".key");
  const tls::server_context called({.identities = {{folder / "live.pem", folder / "live.key"}}});
  const tls::client_context caller = trusting_client();
  test_loop loop;
  memory_link link;
  tls_ends old = loop.run(shake_hands(link, caller, called));

  install("chained", ".pem");
  std::string faulty;
  EXPECT_EQ(called.reload(&faulty).error(), tls::errc::key_mismatch);
  EXPECT_EQ(faulty, folder / "live.key");
  EXPECT_EQ(visit(caller, called).server_subject, "CN=server");
  install("chained", ".key");
  EXPECT_TRUE(called.reload());
  EXPECT_EQ(visit(caller, called).server_subject, "CN=chained");
  loop.run(expect_talk(old));
}

TEST(contexts, serve_several_threads_while_they_reload) {
  const tls::client_context caller = trusting_client();
  const tls::server_context called({.identities = {identity_of("other"), identity_of("server")}});
  const auto work = [&] {
    for (int time = 0; time < 20; ++time) {
      EXPECT_EQ(visit(caller, called).server_subject, "CN=server");
      if (time % 4 == 0) {
        EXPECT_TRUE(called.reload() && caller.reload());
      }
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(handshake, knows_plain_text_by_its_first_byte) {
  run_virtual([]() -> task<> {
    memory_link link;
    link.up.bytes = "G";
    link.down.bytes = "220 mail.test ready\r\n";
    const tls_ends ends = co_await shake_hands(link);
    EXPECT_EQ(ends.client.error(), tls::errc::plain_text);
    EXPECT_EQ(ends.server.error(), tls::errc::plain_text);
  });
}

task<> drip(memory_stream& sink) {
  (void)co_await sink.write_all("\x16\x03\x01\x10");
  for (;;) {
    co_await sleep_for(1s);
    (void)co_await sink.write_all("\x01");
  }
}

TEST(handshake, has_a_limit_that_a_dripping_peer_cannot_extend) {
  const tls::server_context called({.identities = {identity_of("server")}, .handshake_limit = 7s});
  run_virtual([&]() -> task<> {
    memory_link link;
    const auto ended =
        co_await any_of(tls::accept(std::ref(link.server), called), drip(link.client));
    EXPECT_EQ(std::get<0>(ended)->error(), errc::timed_out);
    EXPECT_NEAR(duration(loop_clock::now().time_since_epoch()).count(), 7, 0.001);
  });
}

task<result<tls::stream>> upgrade(memory_stream& lower, tls::server_context called) {
  buffered_reader plain(lower);
  EXPECT_EQ((co_await plain.read_line()).value(), "STARTTLS");
  EXPECT_FALSE(plain.buffered().empty());
  result<tls::stream> secured = co_await tls::accept(std::ref(lower), called, plain);
  EXPECT_TRUE(plain.buffered().empty());
  co_return secured;
}

TEST(starttls, takes_bytes_read_ahead_as_the_handshake_and_never_as_text) {
  run_virtual([]() -> task<> {
    const tls::client_context caller = trusting_client();
    const tls::server_context called = server_as();
    memory_link link;
    link.up.bytes = "STARTTLS\r\n";
    auto ended = co_await all_of(tls::connect(std::ref(link.client), caller, "localhost"),
                                 upgrade(link.server, called));
    tls_ends ends{std::move(std::get<0>(ended)), std::move(std::get<1>(ended))};
    co_await expect_talk(ends);

    memory_link injected;
    injected.up.bytes = "STARTTLS\r\nDELETE everything\r\n";
    EXPECT_EQ((co_await upgrade(injected.server, called)).error(), tls::errc::plain_text);

    injected.down.bytes = "OK\r\nforged reply\r\n";
    buffered_reader plain(injected.client);
    EXPECT_EQ((co_await plain.read_line()).value(), "OK");
    const auto refused =
        co_await tls::connect(std::ref(injected.client), caller, "localhost", plain);
    EXPECT_EQ(refused.error(), tls::errc::plain_text);
  });
}

}  // namespace
}  // namespace evloom
