// getaddrinfo cannot be interrupted, so it runs on threads that no loop ever waits for: a slow name
// server delays neither a timeout, nor a loop's pool, nor the end of the program.
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "evloom/sync.hpp"
#include "io/endpoint.hpp"
#include "runtime/mailbox.hpp"
#include "runtime/thread_pool.hpp"
#include "world/seam.hpp"

namespace evloom {
namespace {

using addresses = std::vector<address>;

std::error_code resolver_error(int status) noexcept {
  // glibc says that a name is unknown if it could not open the file that lists it.
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) return detail::system_error_code();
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
  errno = 0;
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

class lookup_job final : public detail::job {
 public:
  explicit lookup_job(std::weak_ptr<lookup> wanted) noexcept : wanted_(std::move(wanted)) {}

  void work() noexcept override {
    const std::shared_ptr<lookup> wanted = wanted_.lock();
    if (wanted == nullptr) return;
    wanted->answer = look_up(wanted->name);
    wanted->answered.set();
  }
  void hand_back() noexcept override { delete this; }

 private:
  // Expired if the lookup was cancelled before its turn.
  std::weak_ptr<lookup> wanted_;
};

result<void> submit(const std::shared_ptr<lookup>& wanted) {
  auto made = std::make_unique<lookup_job>(wanted);
  try {
    detail::thread_pool::for_lookups().submit(*made);
  } catch (const std::system_error& refused) {
    return refused.code();
  }
  [[maybe_unused]] const lookup_job* const handed_over = made.release();
  return {};
}

class real_work_guard {
 public:
  real_work_guard() noexcept : mail_(*detail::loop_parts::current()->mail) { mail_.begin_work(); }
  real_work_guard(const real_work_guard&) = delete;
  real_work_guard& operator=(const real_work_guard&) = delete;
  ~real_work_guard() { mail_.end_work(); }

 private:
  detail::mailbox& mail_;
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
  const result<void> submitted = submit(wanted);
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
