// getaddrinfo cannot be interrupted, so it runs on threads that no loop ever waits for: a slow name
// server delays neither a timeout, nor a loop's pool, nor the end of the program.
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "endpoint.hpp"
#include "engine.hpp"
#include "evloom/sync.hpp"
#include "scheduler.hpp"
#include "thread_pool.hpp"

namespace evloom {
namespace {

using addresses = std::vector<address>;

std::error_code resolver_error(int status) noexcept {
  switch (status) {
    case EAI_NONAME:
    case EAI_NODATA: return errc::host_not_found;
    case EAI_SERVICE: return errc::bad_port;
    case EAI_MEMORY: return std::make_error_code(std::errc::not_enough_memory);
    case EAI_SYSTEM: return errno != 0 ? detail::system_error_code() : errc::resolver_failed;
    default: return errc::resolver_failed;
  }
}

result<addresses> look_up(const detail::endpoint& name) noexcept {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  addrinfo* list = nullptr;
  const char* const host = name.host.empty() ? nullptr : name.host.c_str();
  const int status = getaddrinfo(host, name.service.c_str(), &hints, &list);
  if (status != 0) return resolver_error(status);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(list, freeaddrinfo);
  try {
    addresses found;
    // Each address comes once for each socket type.
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      const address each(entry->ai_addr, entry->ai_addrlen);
      if (std::find(found.begin(), found.end(), each) == found.end()) found.push_back(each);
    }
    if (host == nullptr) {
      std::stable_partition(found.begin(), found.end(),
                            [](const address& each) { return each.family() == AF_INET6; });
    }
    return found;
  } catch (const std::bad_alloc&) {
    return std::errc::not_enough_memory;
  }
}

struct lookup {
  detail::endpoint name;
  result<addresses> answer = errc::resolver_failed;
  shared_event answered;
};

class resolver {
 public:
  static resolver& instance() {
    // Never destroyed, because its threads may outlive main. A forked child makes its own: it has
    // none of the threads, and one of them may have held the lock.
    static constinit std::atomic<resolver*> shared = nullptr;
    resolver* known = shared;
    if (known != nullptr && known->process_ == ::getpid()) return *known;
    auto made = std::make_unique<resolver>();
    return shared.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

  result<void> submit(const std::shared_ptr<lookup>& wanted) {
    const std::lock_guard held(mutex_);
    while (!waiting_.empty() && waiting_.front().expired()) waiting_.pop_front();
    waiting_.emplace_back(wanted);
    if (threads_ == most_threads) return {};
    try {
      const detail::signals_blocked quiet;
      std::thread([this] { work(); }).detach();
      ++threads_;
    } catch (const std::system_error& refused) {
      if (threads_ == 0) return refused.code();
    }
    return {};
  }

 private:
  static constexpr std::size_t most_threads = 16;

  void work() noexcept {
    std::unique_lock held(mutex_);
    while (!waiting_.empty()) {
      std::shared_ptr<lookup> wanted = waiting_.front().lock();
      waiting_.pop_front();
      if (wanted == nullptr) continue;
      held.unlock();
      wanted->answer = look_up(wanted->name);
      wanted->answered.set();
      wanted.reset();
      held.lock();
    }
    --threads_;
  }

  std::mutex mutex_;
  // A lookup that was cancelled before its turn has expired.
  std::list<std::weak_ptr<lookup>> waiting_;
  std::size_t threads_ = 0;
  pid_t process_ = ::getpid();
};

class real_work_guard {
 public:
  real_work_guard() noexcept : host_(*detail::scheduler::current()) { ++host_.real_work; }
  real_work_guard(const real_work_guard&) = delete;
  real_work_guard& operator=(const real_work_guard&) = delete;
  ~real_work_guard() { --host_.real_work; }

 private:
  detail::scheduler& host_;
};

}  // namespace

task<result<addresses>> resolve(std::string text) {
  result<detail::endpoint> name = detail::parse_endpoint(text);
  if (!name) co_return name.error();
  if (name->literal) {
    addresses found(1, *name->literal);
    // Every interface means IPv6 with IPv4 mapped into it, or IPv4 where there is no IPv6.
    if (name->host.empty() && found[0].family() == AF_INET6) {
      found.push_back(address::parse("0.0.0.0:" + name->service).value());
    }
    co_return found;
  }
  const auto wanted = std::make_shared<lookup>();
  wanted->name = std::move(*name);
  const result<void> submitted = resolver::instance().submit(wanted);
  if (!submitted) co_return submitted.error();
  const real_work_guard guard;
  co_await wanted->answered.wait();
  co_return std::move(wanted->answer);
}

task<result<addresses>> detail::resolve_local(std::string text) {
  result<addresses> found = co_await resolve(text);
  // Clients of "localhost" all try IPv4, and not all try IPv6.
  if (found && !parse_endpoint(text)->host.empty()) {
    std::stable_partition(found->begin(), found->end(),
                          [](const address& each) { return each.family() == AF_INET; });
  }
  co_return found;
}

}  // namespace evloom
