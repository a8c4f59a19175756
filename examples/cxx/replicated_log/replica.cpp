#include "replicated_log/replica.hpp"

#include <algorithm>
#include <evloom/file_system.hpp>

namespace replicated_log {
namespace {

constexpr auto peer_patience = 500ms;
constexpr const char* state_path = "state";

class replica {
 public:
  explicit replica(std::vector<std::string> members) : members_(std::move(members)) {}

  task<> load() {
    result<file> saved = co_await file::open(state_path);
    if (saved.error() == std::errc::no_such_file_or_directory) co_return;
    buffered_reader input(saved.value(state_path));
    promised_ = parse((co_await input.read_line()).value(state_path)).value(state_path).ballot;
    accepted_ = parse((co_await input.read_line()).value(state_path)).value(state_path);
  }

  task<> accept_peers(scope& sessions, std::string address) {
    listener door = (co_await listen(address)).value(address);
    for (;;) sessions.spawn(&replica::serve, this, (co_await door.accept()).value());
  }

 private:
  task<> serve(connection peer) {
    const result<message> request = co_await with_timeout(peer_patience, receive(peer));
    if (!request) co_return;
    if (request->verb == "prepare" || request->verb == "accept") {
      co_await vote(peer, *request);
    } else if (request->verb == "append" && request->log.size() == 1) {
      const message reply = co_await append(request->log.front());
      (void)co_await send(peer, reply);
    }
  }

  // A vote must outlive a crash, so it is on the disk before anybody hears of it.
  task<> vote(connection& peer, const message& request) {
    const semaphore::permit turn = co_await voting_.acquire();
    const message reply = decide(request);
    if (reply.verb == "yes") co_await save();
    (void)co_await with_timeout(peer_patience, send(peer, reply));
  }

  // Each ballot is promised only once, so of two attempts that pick the same, at most one goes on.
  message decide(const message& request) {
    const bool is_accept = request.verb == "accept";
    if (is_accept ? request.ballot < promised_ : request.ballot <= promised_) return {"no"};
    promised_ = request.ballot;
    if (is_accept) accepted_ = request;
    return {"yes", accepted_.ballot, accepted_.log};
  }

  task<> save() {
    const std::string state = to_line({"promise", promised_}) + to_line(accepted_);
    (co_await file_system::replace(state_path, state)).value(state_path);
  }

  // After a "no" the entry may be in the log all the same, so a retry looks for it first.
  task<message> append(std::string entry) {
    message request{"prepare"};
    request.ballot = promised_ + 1;
    const std::vector<message> promises = co_await ask_all(request);
    if (!is_majority(promises)) co_return message{"no"};

    const auto by_ballot = [](const message& a, const message& b) { return a.ballot < b.ballot; };
    entries& log = request.log;
    log = std::max_element(promises.begin(), promises.end(), by_ballot)->log;
    if (std::find(log.begin(), log.end(), entry) == log.end()) log.push_back(entry);

    request.verb = "accept";
    if (!is_majority(co_await ask_all(request))) co_return message{"no"};
    co_return message{"yes", 0, log};
  }

  // Gives the replies that say yes, as soon as they are a majority.
  task<std::vector<message>> ask_all(const message& request) {
    std::vector<message> votes;
    const auto ask = [&](scope& calls, std::string member) -> task<> {
      const result<message> reply = co_await with_timeout(peer_patience, call(member, request));
      if (reply && reply->verb == "yes") votes.push_back(*reply);
      if (is_majority(votes)) calls.cancel();
    };
    const auto ask_each = [&](scope& calls) -> task<> {
      for (const std::string& member : members_) calls.spawn(ask, std::ref(calls), member);
      co_return;
    };
    co_await with_scope(ask_each);
    co_return votes;
  }

  bool is_majority(const std::vector<message>& votes) const {
    return votes.size() > members_.size() / 2;
  }

  std::vector<std::string> members_;
  semaphore voting_{1};
  std::uint64_t promised_ = 0;
  message accepted_{"accept"};
};

}  // namespace

task<> run_replica(std::string address, std::vector<std::string> members) {
  replica self(std::move(members));
  co_await self.load();
  co_await with_scope(&replica::accept_peers, &self, address);
}

}  // namespace replicated_log
