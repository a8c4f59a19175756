// Each workload is repeated with each allocation, and then each system call, failing in turn. A
// step that fails must name the injected cause, and is tried again. In the end every byte has
// arrived once, and no block or descriptor is left.
#include <evx.h>

#include <algorithm>
#include <evloom/file_system.hpp>
#include <evloom/lowlevel.hpp>

#include "kit.hpp"
#include "saboteur.hpp"

namespace evloom {
namespace {

using saboteur::truce;

bool is_explained(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const failure_group& group) {
    return std::all_of(group.failures().begin(), group.failures().end(), is_explained);
  } catch (const std::system_error& error) {
    const std::error_code code = error.code();
    // glibc does not always say why it could not read its own files.
    if (code == errc::resolver_failed || code == errc::bad_port) return saboteur::has_struck();
    // pthread_create says EAGAIN for every shortage.
    if (code == std::errc::resource_unavailable_try_again && saboteur::injected(ENOMEM))
      return true;
    // An interruption is the user's business only in a checked close, which cannot be repeated.
    const bool passed_on = code == std::errc(code.value()) && saboteur::injected(code.value());
    return passed_on && (code != std::errc::interrupted || saboteur::has_struck_a_close());
  } catch (const std::bad_alloc&) {
    return saboteur::injected(ENOMEM);
  } catch (...) {
    return false;
  }
}

template <class Step>
auto persist(const Step& step, int line = __builtin_LINE()) {
  for (int tries = 1;; ++tries) {
    try {
      return step();
    } catch (const std::exception& failure) {
      const truce checking;
      if (tries < 10 && is_explained(std::current_exception())) continue;
      throw std::runtime_error("line " + std::to_string(line) + ": " + failure.what());
    }
  }
}

void check(bool holds, int line = __builtin_LINE()) {
  const truce checking;
  if (!holds) throw std::runtime_error("line " + std::to_string(line) + ": the check failed");
}

struct props {
  test::scratch_folder folder;
  std::string bytes = pattern(400'000);
  std::string file_path = folder / "file";
  std::string socket_path = folder / "socket";
};

struct stage {
  loop& own;
  std::string_view bulk;
  // The file holds `bulk` at first.
  const std::string& file_path;
  const std::string& socket_path;
  bool several_fail;
};

using workload = std::function<void(const stage&)>;

bool try_plan(const workload& work, const saboteur::plan& attempt, const props& setting) {
  saboteur::arm(attempt);
  try {
    const auto own = persist([] { return std::make_unique<loop>(); });
    work({*own, setting.bytes, setting.file_path, setting.socket_path, attempt.failures > 1});
  } catch (const std::exception& failure) {
    saboteur::disarm();
    ADD_FAILURE() << failure.what();
  }
  saboteur::disarm();
  return saboteur::has_struck();
}

// Other threads may still be closing files and freeing what they held.
bool comes_down_to(long blocks, int descriptors) {
  for (int tries = 0; tries < 5000; ++tries) {
    if (saboteur::live_blocks() <= blocks && open_descriptors() <= descriptors) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

void sweep(const workload& work, saboteur::target kind) {
  const bool thorough = getenv("INJECTION_THOROUGH") != nullptr;
  const props setting;
  test::append_to_file(setting.file_path, setting.bytes);
  evx_set_error_cb([](struct ev_loop*, void*, int, const char*) {});
  saboteur::intercept_the_cores_allocations();
  if (kind == saboteur::target::system_call) saboteur::intercept_system_calls();
  std::set_terminate([] {
    saboteur::disarm();
    std::fprintf(stderr, "std::terminate after %s\n", saboteur::last_strike().c_str());
    std::abort();
  });

  const int descriptors = open_descriptors();
  try_plan(work, {kind, 0, 0, 0}, setting);
  const long blocks = saboteur::live_blocks();
  long survived = 0;
  for (long successes = 0; !::testing::Test::HasFailure(); ++successes) {
    const long before = survived;
    for (std::size_t variant = 0; variant < (thorough ? 5 : 1); ++variant) {
      // Several in a row also fail the retries, the fallbacks and the report of the first.
      const long failures = variant == 4 ? 3 : 1;
      survived += try_plan(work, {kind, successes, failures, successes + variant}, setting);
      EXPECT_TRUE(::testing::Test::HasFailure() || comes_down_to(blocks, descriptors)) << "a leak";
      ASSERT_FALSE(::testing::Test::HasFailure()) << saboteur::last_strike() << ", " << failures
                                                  << " times after " << successes << " calls";
    }
    if (survived == before) break;
  }
  std::printf("%ld failures survived\n", survived);
  std::fflush(stdout);
  EXPECT_GT(survived, 3);
}

#define WORKLOAD(name)                                                           \
  void name(const stage& at);                                                    \
  FAULT(FailingAllocations, name) { sweep(name, saboteur::target::allocation); } \
  FAULT(FailingCalls, name) { sweep(name, saboteur::target::system_call); }      \
  void name(const stage& at)

task<> write_rest(byte_stream& sink, std::string_view bytes, std::size_t& sent) {
  while (sent < bytes.size()) sent += (co_await sink.write_some(bytes.substr(sent))).value();
}

void carry(const stage& at, byte_stream& sink, byte_stream& source, std::size_t size) {
  const std::string_view bytes = at.bulk.substr(0, size);
  std::size_t sent = 0;
  std::string got;
  persist([&] { at.own.run(all_of(read_into(source, got, size), write_rest(sink, bytes, sent))); });
  check(got == bytes);
}

pipe_ends link_in_peace(link_kind kind) {
  const truce preparing;
  loop aside({.engine = engine::readiness});
  return make_link(aside, kind);
}

// A connection that failed on one side may have been made on the other, so each try starts afresh.
std::pair<connection, connection> meet(const stage& at, const char* where, bool ahead = false) {
  return persist([&] {
    listener door = at.own.run(listen(where)).value();
    if (ahead) door.accept_ahead();
    connection client = at.own.run(connect(door.local_address().value())).value();
    connection server = at.own.run(with_timeout(10s, door.accept())).value();
    check(server.peer_address().value().family() == client.local_address().value().family());
    return std::pair(std::move(client), std::move(server));
  });
}

WORKLOAD(Tcp) {
  auto ends = meet(at, "127.0.0.1:0");
  carry(at, ends.first, ends.second, 50'000);
  persist([&] { ends.first.shutdown_write().value(); });
  std::array<char, 1> byte{};
  persist([&] {
    const result<std::size_t> count = at.own.run(ends.second.read_some(byte));
    if (count.error() != errc::end_of_stream) check(count.value() == 0);
  });
}

WORKLOAD(ReadingAhead) {
  auto ends = meet(at, "127.0.0.1:0", true);
  ends.second.read_ahead();
  for (const std::size_t size : {1, 10, 100, 5, 5}) carry(at, ends.first, ends.second, size);
  // A burst that cannot be kept ends the reads, and no later byte is given in its place.
  const std::string_view burst = at.bulk.substr(0, 50'000);
  std::size_t sent = 0;
  persist([&] { at.own.run(write_rest(ends.first, burst, sent)); });
  std::string got;
  int shortages = 0;
  persist([&] {
    try {
      at.own.run(read_into(ends.second, got, burst.size()));
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::not_enough_memory || ++shortages < 5) throw;
    }
  });
  check(burst.starts_with(got));
}

WORKLOAD(UnixSockets) {
  auto ends = meet(at, at.socket_path.c_str());
  carry(at, ends.first, ends.second, 300'000);
  ends = persist([] { return make_connection_pair().value(); });
  carry(at, ends.first, ends.second, 10);
}

WORKLOAD(PipesAndReaders) {
  pipe_ends ends = persist([] { return make_pipe().value(); });
  carry(at, ends.writer, ends.reader, 100'000);
  const std::array<const_buffer, 2> pieces{"one\n", at.bulk.substr(0, 20'000)};
  persist([&] { at.own.run(ends.writer.write_all(pieces)).value(); });
  ends.writer.close();
  buffered_reader reader(ends.reader);
  check(persist([&] { return at.own.run(reader.read_line()).value(); }) == "one");
  check(persist([&] { return at.own.run(reader.read_to_end()).value(); }) ==
        at.bulk.substr(0, 20'000));
  persist([] { standard_error().value(); });
}

WORKLOAD(Datagrams) {
  const auto bind = [&] { return at.own.run(datagram_socket::bind("127.0.0.1:0")).value(); };
  datagram_socket sender = persist(bind);
  datagram_socket receiver = persist(bind);
  const address where = persist([&] { return receiver.local_address().value(); });
  std::array<char, 8> bytes{};
  persist([&] {
    const auto early = get<0>(at.own.run(any_of(receiver.receive(bytes), yield())));
    check(!early || early->value().size == 0);
  });
  const std::array<outgoing_datagram, 1> outgoing{{{"four", where}}};
  std::array<incoming_datagram, 1> incoming{{{bytes}}};
  persist([&] { at.own.run(sender.send("one", where)).value(); });
  persist([&] { at.own.run(sender.send_batch(outgoing)).value(); });
  check(persist([&] { return at.own.run(receiver.receive(bytes)).value().size; }) == 3);
  persist([&] { at.own.run(receiver.receive_batch(incoming)).value(); });
  check(incoming[0].size == 4);
}

WORKLOAD(Files) {
  const auto open_as = [&](open_mode mode) {
    return persist([&] { return at.own.run(file::open(at.file_path, mode)).value(); });
  };
  const std::string_view bytes = at.bulk.substr(0, 40'000);
  file log = open_as(open_mode::write);
  std::size_t sent = 0;
  persist([&] { at.own.run(write_rest(log, bytes, sent)); });
  check(persist([&] { return log.size().value(); }) == bytes.size());
  log = open_as(open_mode::read);
  std::string got;
  persist([&] { at.own.run(read_into(log, got, bytes.size())); });
  check(got == bytes);
  persist([&] { at.own.run(log.sync()).value(); });
}

WORKLOAD(FileSystem) {
  const std::string folder =
      persist([&] { return at.file_path.substr(0, at.file_path.rfind('/')); });
  persist([&] { at.own.run(file_system::replace(at.file_path, "whole")).value(); });
  persist([&] { at.own.run(file_system::truncate(at.file_path, 4)).value(); });
  file log =
      persist([&] { return at.own.run(file::open(at.file_path, open_mode::update)).value(); });
  persist([&] { at.own.run(log.write_at(0, "W")).value(); });
  persist([&] { at.own.run(log.truncate(3)).value(); });
  persist([&] { at.own.run(log.sync_data()).value(); });
  for (const auto& entry : persist([&] { return at.own.run(file_system::list(folder)).value(); })) {
    if (entry.name == "file") continue;
    // Only a second failure can keep a draft from being removed.
    check(at.several_fail);
    const truce tidying;
    need(unlink((folder + '/' + entry.name).c_str()));
  }
  persist([&] {
    file_system::cache files(at.own.run(file_system::directory::open(folder)).value());
    check(at.own.run(files.open("file")).value().contents().value_or("Who") == "Who");
  });
}

task<> relay(buffered_reader& from, byte_stream& to) { (co_await copy(from, to)).value(); }

task<> feed(byte_stream& sink, std::string_view bytes, std::size_t& sent) {
  co_await write_rest(sink, bytes, sent);
  sink.close();
}

WORKLOAD(Copying) {
  pipe_ends input = link_in_peace(link_kind::unix_socket);
  pipe_ends output = link_in_peace(link_kind::unix_socket);
  buffered_reader reader(input.reader);
  std::size_t sent = 0;
  std::string got;
  persist([&] {
    at.own.run(all_of(feed(input.writer, at.bulk, sent), relay(reader, output.writer),
                      read_into(output.reader, got, at.bulk.size())));
  });
  check(got == at.bulk);
}

task<> send_rest(connection& sink, file& source, std::uint64_t& offset, std::uint64_t size) {
  (co_await sink.send_file(source, offset, size - offset)).value();
}

WORKLOAD(SendingAFile) {
  auto ends = persist([] { return make_connection_pair().value(); });
  file source = persist([&] { return at.own.run(file::open(at.file_path)).value(); });
  std::uint64_t offset = 0;
  std::string got;
  persist([&] {
    at.own.run(all_of(send_rest(ends.first, source, offset, at.bulk.size()),
                      read_into(ends.second, got, at.bulk.size())));
  });
  check(got == at.bulk);
}

task<> produce(channel<int>& line, int& next) {
  for (; next < 5; ++next) (co_await line.send(next)).value();
}

task<> consume(scope& tasks, channel<int>& line, int& next, int& expected) {
  tasks.spawn(produce, std::ref(line), std::ref(next));
  for (; expected < 5; ++expected)
    check((co_await with_timeout(1h, line.receive())).value() == expected);
}

WORKLOAD(TasksAndWaits) {
  const auto line = persist([] { return std::make_unique<channel<int>>(2); });
  int next = 0;
  int expected = 0;
  persist([&] {
    at.own.run(with_scope(consume, std::ref(*line), std::ref(next), std::ref(expected)));
  });
  pipe_ends ends = link_in_peace(link_kind::pipe);
  persist([&] { at.own.run(wait_writable(ends.writer.native())).value(); });
  persist([&] {
    const auto changed =
        get<0>(at.own.run(any_of(wait_file_change(at.file_path), wait_signal(SIGUSR1),
                                 with_cleanup(sleep_for(1us), yield()))));
    if (changed) changed->value();
  });
  persist([&] {
    timer_watcher soon(at.own, 1us, [] {});
    at.own.run();
  });
  persist([] { test_loop().run(sleep_for(1h)); });
  persist([&] { at.own.dump_tasks(); });
}

WORKLOAD(Processes) {
  process child = persist([] {
    return process::spawn({"cat"}, {.input = stdio::pipe, .output = stdio::pipe}).value();
  });
  carry(at, child.input(), child.output(), 10);
  child.input().close();
  check(persist([&] { return at.own.run(child.wait()).value(); }).success());
}

// More requests, and then more cancellations, than the submission queue holds.
void overfill_the_ring(const stage& at, std::deque<pipe_ends>& links) {
  event stop;
  std::size_t started = 0;
  std::size_t served = 0;
  {
    const truce preparing;
    put(links.back().writer.native(), "x");
    for (pipe_ends& each : links) {
      at.own.spawn([&, link = &each]() -> task<> {
        ++started;
        const auto ended = co_await any_of(read_text(link->reader), stop.wait());
        served += get<0>(ended) == "x";
      });
    }
  }
  while (started < links.size()) at.own.run(yield());
  stop.set();
  at.own.run();
  const truce checking;
  check(served == 1 || at.own.run(read_text(links.back().reader)) == "x");
}

FAULT(FailingCalls, AFullRing) {
  if (loop().engine() != engine::io_uring) skip("this engine has no ring");
  set_limit(RLIMIT_NOFILE, 2000);
  loop own({.engine = engine::readiness});
  std::deque<pipe_ends> links;
  while (links.size() < 600) {
    links.push_back(make_link(own, link_kind::unix_socket));
    // What a descriptor keeps from its first wait for readiness would look like a leak.
    own.run(any_of(read_text(links.back().reader), yield()));
  }
  sweep([&](const stage& at) { overfill_the_ring(at, links); }, saboteur::target::system_call);
}

WORKLOAD(Threads) {
  check(persist([&] { return at.own.run(in_thread([] { return 7; })); }) == 7);
  persist([&] { at.own.run(on_threads(2, [](std::size_t) { return yields(1); })); });
  persist([&] {
    at.own.run(lowlevel::from_callback([](const lowlevel::completion<>& done) { done(); }));
  });
  // No host name: if the hosts file cannot be read, glibc asks a name server.
  persist([&] { check(at.own.run(resolve("127.0.0.1:http")).value().at(0).port() == 80); });
  persist([&] { at.own.run(listen("127.0.0.1:0")).value().split(2).value(); });
}

}  // namespace
}  // namespace evloom
