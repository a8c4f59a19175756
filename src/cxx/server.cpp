// serving::server. Each loop has a `service`, whose scope has a `served_client` for each
// connection.
#include <cstdio>
#include <list>

#include "evloom/compose.hpp"
#include "evloom/scope.hpp"
#include "evloom/serving.hpp"
#include "evloom/sync.hpp"
#include "evloom/threads.hpp"
#include "evloom/watchers.hpp"
#include "io/idleness.hpp"
#include "io/requests.hpp"

namespace evloom::detail {
namespace {

using client_handler = std::function<task<>(serving::client&)>;
using loop_body = std::function<task<>(serving::server&)>;

constexpr duration longest_linger = std::chrono::seconds(1);

void print_failure(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "a client's handler failed: %s\n", failure.what());
  } catch (...) {
    std::fputs("a client's handler failed\n", stderr);
  }
}

task<> discard_input(connection& peer) {
  buffered_reader input(peer);
  while (const result<void> filled = co_await input.fill()) input.consume(SIZE_MAX);
}

// Closing with unread input would reset the connection, and could wipe out the last reply.
task<> linger_on(connection& peer) {
  (void)co_await with_timeout(longest_linger, discard_input(peer));
}

// What the loops of one server have in common.
struct common_state {
  serving::options settings;
  address bound;
  shared_event drain_wanted;
};

}  // namespace

class service {
 public:
  service(listener door, std::shared_ptr<common_state> shared) noexcept
      : common(std::move(shared)), door_(std::move(door)) {}

  void catch_signals();
  task<> run(client_handler handler);
  task<> run_on_loops(std::size_t count, loop_body body);

  const std::shared_ptr<common_state> common;

 private:
  friend served_client;

  void check_unused() const;
  task<> run_share(std::size_t index, std::vector<listener>& doors, const loop_body& body) const;
  task<> supervise(scope& clients);
  task<> accept_then_drain(scope& clients);
  task<> accept_clients();
  task<> finish_clients(scope& clients, std::vector<connection> backlog);
  task<> sweep();
  task<> wait_for_room();
  void admit(connection peer);
  std::vector<connection> take_backlog();

  listener door_;
  std::list<signal_watcher> signals_;
  client_handler handler_;
  scope_base* scope_ = nullptr;
  link roster_;
  std::size_t client_count_ = 0;
  event has_clients_;
  event client_left_;
  bool draining_ = false;
};

struct roster_entry : link {};

// Runs the handler, and then the lingering close.
class served_client final : public scope_child, public roster_entry {
 public:
  served_client(service& owner, connection peer) noexcept : owner_(owner) {
    client_.socket = std::move(peer);
    client_.told_to_drain = owner.draining_;
    owner.roster_.push_back(static_cast<roster_entry&>(*this));
    if (owner.client_count_++ == 0) owner.has_clients_.set();
  }

  ~served_client() override {
    if (--owner_.client_count_ == 0) owner_.has_clients_.reset();
    owner_.client_left_.set();
  }

  template <class Action>
  static void for_each(link& roster, Action action) {
    for (link* each = roster.after(); each != &roster; each = each->after()) {
      action(static_cast<served_client&>(static_cast<roster_entry&>(*each)));
    }
  }

  void count_sweep() noexcept {
    if (cancelling() || !sweep_finds_idle(client_)) return;
    found_idle_ = true;
    request_cancel();
  }

  void announce_drain() noexcept {
    client_.told_to_drain = true;
    link& waits = client_.between_requests;
    for (link* each = waits.after(); each != &waits; each = each->after()) {
      static_cast<until_drain_base*>(each)->next_child(nullptr)->request_cancel();
    }
  }

  phase on_start() noexcept override {
    return begin([this] { return owner_.handler_(client_); });
  }

  phase on_child_end(operation& child) noexcept override {
    inherit_failure(child);
    if (lingering_) return child.state;
    if (child.state == phase::done) {
      lingering_ = true;
      if (!client_.socket.shutdown_write()) return phase::done;
      return begin([this] { return linger_on(client_.socket); });
    }
    // An orderly close would pass half an answer off as a whole one.
    if (!found_idle_ || failure) client_.socket.reset();
    return child.state;
  }

  operation* next_child(operation* previous) noexcept override {
    return previous == nullptr && work_ ? &*work_ : nullptr;
  }

 private:
  template <class Maker>
  phase begin(Maker make_task) noexcept {
    try {
      work_.emplace(make_task());
    } catch (...) {
      add_failure(std::current_exception());
      client_.socket.reset();
      return phase::failed;
    }
    return launch(*work_, pressure) == phase::running ? phase::running : on_child_end(*work_);
  }

  service& owner_;
  serving::client client_;
  std::optional<task<>> work_;
  bool found_idle_ = false;
  bool lingering_ = false;
};

phase until_drain_base::on_start() noexcept {
  operation& inner = *next_child(nullptr);
  client_->between_requests.push_back(*this);
  const bool too_late = client_->told_to_drain && !cancelling();
  const phase outcome = launch(inner, too_late ? cancellation::requested : pressure);
  return outcome == phase::running ? outcome : on_child_end(inner);
}

phase until_drain_base::on_child_end(operation& child) noexcept {
  unlink();
  inherit_failure(child);
  return child.state == phase::cancelled && !cancelling() ? phase::done : child.state;
}

std::string until_drain_base::label() const { return "unless_draining"; }

void service::catch_signals() {
  for (const int number : common->settings.drain_signals) {
    signals_.emplace_back(loop::current(), number, [this] { common->drain_wanted.set(); });
  }
}

void service::check_unused() const {
  if (!door_.is_open() || handler_) throw std::logic_error("evloom: a server runs only once");
}

void service::admit(connection peer) {
  try {
    scope_->add(new served_client(*this, std::move(peer)));
  } catch (const std::bad_alloc&) {
    scope_->report_failure(std::current_exception());
  }
}

task<> service::wait_for_room() {
  while (client_count_ >= common->settings.connection_limit) {
    client_left_.reset();
    co_await client_left_.wait();
  }
}

task<> service::accept_clients() {
  for (;;) {
    co_await wait_for_room();
    result<connection> peer = co_await door_.accept();
    if (peer.error() != std::errc::not_enough_memory) admit(std::move(peer).value("accept"));
  }
}

// Closing a listener resets the clients that it holds, although their connects have succeeded.
std::vector<connection> service::take_backlog() {
  const listener door = std::move(door_);
  descriptor_state& state = *state_of(door);
  std::vector<connection> taken;
  // Bounded, since more may keep coming. The kernel holds one more than it was asked to.
  for (int left = state.home->backlog_of(state).value_or(listen_options().backlog) + 1; left != 0;
       --left) {
    const outcome number = state.home->accept(state);
    if (number == -EAGAIN) break;
    if (number < 0) continue;
    result<connection> peer = own<connection>(state.home->own_accepted(static_cast<int>(number)));
    if (peer) taken.push_back(std::move(*peer));
  }
  return taken;
}

task<> service::finish_clients(scope& clients, std::vector<connection> backlog) {
  for (connection& peer : backlog) {
    co_await wait_for_room();
    admit(std::move(peer));
  }
  co_await clients.join();
}

task<> service::accept_then_drain(scope& clients) {
  co_await any_of(common->drain_wanted.wait(), accept_clients());
  draining_ = true;
  served_client::for_each(roster_, [](served_client& each) { each.announce_drain(); });
  co_await any_of(finish_clients(clients, take_backlog()), sleep_for(common->settings.grace));
}

// Each sleep begins after the last sweep, so a process that was stopped counts one sweep for it.
task<> service::sweep() {
  const duration interval = common->settings.idle_limit / sweeps_in_idle_limit;
  for (;;) {
    co_await has_clients_.wait();
    co_await sleep_for(interval);
    served_client::for_each(roster_, [](served_client& each) { each.count_sweep(); });
  }
}

task<> service::supervise(scope& clients) {
  clients.on_failure(common->settings.on_failure);
  if (common->settings.idle_limit == duration::max()) {
    co_await accept_then_drain(clients);
  } else {
    co_await any_of(accept_then_drain(clients), sweep());
  }
  clients.cancel();
}

task<> service::run(client_handler handler) {
  check_unused();
  handler_ = std::move(handler);
  auto everything = with_scope(&service::supervise, this);
  scope_ = &everything;
  co_await std::move(everything);
}

task<> service::run_share(std::size_t index, std::vector<listener>& doors,
                          const loop_body& body) const {
  serving::server share(std::make_unique<service>(std::move(doors[index]), common));
  co_await body(share);
}

task<> service::run_on_loops(std::size_t count, loop_body body) {
  check_unused();
  std::vector<listener> doors = std::move(door_).split(count).value("on_loops");
  const auto run_one = [&](std::size_t index) { return run_share(index, doors, body); };
  co_await all_of(on_threads(count - 1, run_one), run_one(count - 1));
}

}  // namespace evloom::detail

namespace evloom::serving {

server::server(listener door, options settings) {
  if (!(settings.idle_limit > duration::zero()) || settings.connection_limit == 0) {
    throw std::invalid_argument("evloom: a server's idle and connection limits must be positive");
  }
  if (!settings.on_failure) settings.on_failure = detail::print_failure;
  auto common = std::make_shared<detail::common_state>();
  common->settings = std::move(settings);
  common->bound = door.local_address().value("the server's listener");
  service_ = std::make_unique<detail::service>(std::move(door), std::move(common));
  service_->catch_signals();
}

server::server(std::unique_ptr<detail::service> made) noexcept : service_(std::move(made)) {}

server::~server() = default;

void server::drain() noexcept { service_->common->drain_wanted.set(); }

const address& server::local_address() const noexcept { return service_->common->bound; }

task<> server::run_handler(detail::client_handler handler) {
  return service_->run(std::move(handler));
}

task<> server::run_bodies(std::size_t count, detail::loop_body body) {
  return service_->run_on_loops(count, std::move(body));
}

}  // namespace evloom::serving
