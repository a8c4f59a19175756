// getaddrinfo cannot be interrupted, so it runs on threads that no loop ever waits for: a slow name
// server delays neither a timeout, nor a loop's pool, nor the end of the program.
#include <netdb.h>
#include <unistd.h>

#include <atomic>

#include "runtime/thread_pool.hpp"
#include "world/posix/posix_world.hpp"
#include "world/posix/system.hpp"

namespace evloom::detail {
namespace {

using addresses = std::vector<address>;

bool is_shortage(int error) noexcept {
  return error == EMFILE || error == ENFILE || error == ENOMEM;
}

// glibc calls a name unknown if it cannot open the file that lists it, and errno does not always
// survive to tell. It also never again tries a name service whose library it once failed to load
// (nss_module_failed). So this is asked both before a lookup and after one that failed.
std::error_code present_shortage() noexcept {
  const int spare = open_spare();
  if (spare < 0) return system_error_code(is_shortage(errno) ? errno : 0);
  ::close(spare);
  return {};
}

std::error_code shortage_or(std::error_code otherwise) noexcept {
  if (is_shortage(errno)) return system_error_code();
  const std::error_code shortage = present_shortage();
  return shortage ? shortage : otherwise;
}

std::error_code meaning_of(int status) noexcept {
  switch (status) {
    case EAI_NONAME:
    case EAI_NODATA: return errc::host_not_found;
    case EAI_SERVICE: return errc::bad_port;
    case EAI_MEMORY: return std::make_error_code(std::errc::not_enough_memory);
    case EAI_SYSTEM: return errno != 0 ? system_error_code() : errc::resolver_failed;
    default: return errc::resolver_failed;
  }
}

result<addresses> ask_the_system(const std::string& host, const std::string& service) noexcept {
  if (const std::error_code shortage = present_shortage()) return shortage;
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  addrinfo* list = nullptr;
  errno = 0;
  const int status =
      getaddrinfo(host.empty() ? nullptr : host.c_str(), service.c_str(), &hints, &list);
  if (status != 0) return shortage_or(meaning_of(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(list, freeaddrinfo);
  try {
    addresses found;
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      found.emplace_back(entry->ai_addr, entry->ai_addrlen);
    }
    return found;
  } catch (const std::bad_alloc&) {
    return std::errc::not_enough_memory;
  }
}

class lookup final : public lowlevel::operation<result<addresses>> {
 public:
  lookup(const std::string& host, const std::string& service) noexcept
      : host_(&host), service_(&service) {}

 private:
  // Whoever takes the pointer out of it ends the lookup.
  using claim = std::atomic<lookup*>;

  class errand final : public job {
   public:
    explicit errand(const lookup& wanted)
        : host_(*wanted.host_), service_(*wanted.service_), claim_(wanted.claim_) {}

    void work() noexcept override {
      if (claim_->load() == nullptr) return;
      result<addresses> answer = ask_the_system(host_, service_);
      if (lookup* const waiting = claim_->exchange(nullptr)) waiting->finish(std::move(answer));
    }
    void hand_back() noexcept override { delete this; }

   private:
    std::string host_;
    std::string service_;
    std::shared_ptr<claim> claim_;
  };

  void start() override {
    claim_ = std::make_shared<claim>(this);
    auto made = std::make_unique<errand>(*this);
    expect_other_threads_work();
    try {
      thread_pool::for_lookups().submit(*made);
      [[maybe_unused]] const errand* const handed_over = made.release();
    } catch (const std::system_error& refused) {
      claim_->store(nullptr);
      finish(refused.code());
    }
  }

  void cancel() noexcept override {
    if (claim_->exchange(nullptr) != nullptr) finish_cancelled();
  }

  std::string describe() const override { return "look up " + *host_; }

  const std::string* host_;
  const std::string* service_;
  std::shared_ptr<claim> claim_;
};

}  // namespace

task<result<addresses>> posix_world::look_up(std::string host, std::string service) {
  co_return co_await lookup(host, service);
}

result<std::uint16_t> posix_world::port_of(const std::string& service) noexcept {
  if (const std::error_code shortage = present_shortage()) return shortage;
  errno = 0;
  const std::optional<std::uint16_t> port = find_service(service);
  if (!port) return shortage_or(errc::bad_port);
  return *port;
}

}  // namespace evloom::detail
